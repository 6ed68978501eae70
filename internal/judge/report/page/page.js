const byId = id => document.getElementById(id);
const live = 'live' in document.body.dataset;
let runs = JSON.parse(byId('data').textContent).runs ?? [];
let shown, view;

function overview() {
  const row = (run, i) => el('tr', null,
    el('td', null, verdict(run)),
    el('td', null, el('a', {href: '#' + (i + 1)}, run.variant ? `${run.scenario}/${run.variant}` : run.scenario), run.trial && ' ' + run.trial.name,
      run.trial?.expected && (run.reason === run.trial.expected ? el('span.soft', null, ', as expected') : el('b', null, ', but EXPECTED ' + run.trial.expected)),
      run.verdict !== 'pass' && el('small', null, run.explanation)),
    el('td', null, `${run.backend}, ${run.seed}`),
    el('td', null, ['right', 'missed', 'false'].map(key => run.score?.[key]?.length ?? 0).join(' / ')),
    ['detect', 'firstAction', 'recovery'].map(key => el('td', null, clock(run.timing?.[key]))), el('td', null, clock(run.seconds)));
  const headings = ['Verdict', 'Run', 'Backend, seed', 'Right / missed / false', 'Detected', 'First action', 'Recovered', 'Whole run'];
  return [el('header', null, el('h1', {tabindex: -1}, `${runs.length} runs`)),
    el('div.panel.overview', null, el('table', null, el('thead', null, el('tr', null, headings.map(h => el('th', {scope: 'col'}, h)))), el('tbody', null, runs.map(row))))];
}

// With no choice in the address, a report shows its overview, and a live page its latest run.
function render() {
  const asked = Number(location.hash.slice(1)) - 1;
  const index = runs[asked] ? asked : location.hash !== '#all' && (live || runs.length === 1) ? runs.length - 1 : -1;
  byId('back').hidden = index < 0 || runs.length < 2;
  const key = [index, runs[index]?.story?.began, runs[index]?.scenario].join();
  if (index < 0) {
    update(byId('main'), overview());
  } else {
    if (key !== shown) fill(byId('main'), (view = new RunView()).node);
    view.show(runs[index]);
  }
  shown = key;
}

async function follow() {
  try {
    runs = (await (await fetch('runs.json')).json()).runs ?? [];
  } catch {
    return fill(byId('status'), 'relapse has ended; report.html keeps this view');
  }
  render();
  setTimeout(follow, 400);
}

const dark = matchMedia('(prefers-color-scheme: dark)');
Object.assign(byId('theme'), {hidden: false, onclick() {
  const root = document.documentElement.dataset;
  root.theme = (root.theme ? root.theme === 'dark' : dark.matches) ? 'light' : 'dark';
  render();
}});
byId('back').onclick = () => location.hash = 'all';
onhashchange = () => { render(); document.querySelector('h1').focus(); };
onresize = dark.onchange = render;
render();
if (live) follow();
