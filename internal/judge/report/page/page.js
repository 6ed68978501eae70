const byId = id => document.getElementById(id);
const live = 'live' in document.body.dataset;
const POLL_EVERY = 400, RETRY_EVERY = 1000, POLL_LIMIT = 10000;

let data = JSON.parse(byId('data').textContent);
data.runs ??= [];
const overview = new Overview();
// shown is the run on the page, and is null while the overview is. place is where the reader was in the overview.
let shown = null, place = {scroll: 0, index: -1};
// lost says that the live page's last poll failed.
let lost = false;

// The address is #all or a run's number, and then the filters.
const askedPlace = () => location.hash.slice(1).split('?')[0];
const askedFilters = () => location.hash.replace(/^[^?]*/, '');

// chosenRun is the index of the run to show, or -1 for the overview.
function chosenRun() {
  const runs = data.runs, asked = Number(askedPlace()) - 1;
  if (runs[asked]) return asked;
  if (askedPlace()) return -1;
  // A drill stays on the trainee's run while the runbook is run for comparison.
  if (runs[0]?.drill) return 0;
  const single = Math.max(runs.length, data.planned ?? 0) === 1;
  return data.follow || single ? runs.length - 1 : -1;
}

const hasLeftTheDemo = () => live && data.follow && !data.done && askedPlace() !== '';

function statusWords() {
  // A drill's tally would count the runbook's pass with the trainee's verdict.
  const status = data.runs[0]?.drill ? 'drill' : data.status;
  if (!lost) return hasLeftTheDemo() ? 'not following' : status;
  if (!data.done) return 'relapse does not answer; trying again…';
  return (status === 'live' ? '' : status + ' · ') + 'relapse has ended; report.html keeps this view';
}

function showNavigation(index) {
  update(byId('status'), statusWords());
  byId('status').classList.toggle('lost', lost && !data.done);
  const link = (words, href) => el('a.button', {href}, words);
  const several = Math.max(data.runs.length, data.planned ?? 0) > 1;
  const [previous, next] = overview.neighbours(index);
  update(byId('links'), hasLeftTheDemo() && link('Follow live', '#'), index >= 0 && several && [
    previous >= 0 && link('Previous', overview.address(previous + 1)),
    next >= 0 && link('Next', overview.address(next + 1)),
    link('All runs', overview.address()),
  ]);
}

function showOverview() {
  const returning = !overview.node.isConnected;
  if (returning) fill(byId('main'), overview.node);
  shown = null;
  overview.show(askedPlace() !== 'all' && askedPlace());
  document.title = printable(`${data.status} · relapse`);
  if (returning) {
    scrollTo(0, place.scroll);
    overview.rows[place.index]?.link.focus({preventScroll: true});
  }
}

function showRun(index) {
  const run = data.runs[index];
  // The same port can serve a later batch, whose runs have the same numbers.
  const began = run.story?.began ?? shown?.began;
  if (shown?.index !== index || shown.began !== began) {
    shown = {index, began, view: new RunView()};
    place.index = index;
    fill(byId('main'), shown.view.node);
    scrollTo(0, 0);
  }
  shown.view.show(run, data.runs[index - 1], data.runs[index + 1], data.done);
  document.title = printable(`${resultWords(run)} · ${runName(run)} · relapse`);
}

function render() {
  const index = chosenRun();
  overview.load(data, askedFilters());
  if (overview.node.isConnected) place.scroll = scrollY;
  document.documentElement.dataset.view = index < 0 ? 'overview' : 'run';
  if (index < 0) showOverview(); else showRun(index);
  showNavigation(index);
}

// poll asks for every run in brief, and for the one on the page in full. It never gives up.
async function poll() {
  try {
    const response = await fetch(`runs.json?full=${chosenRun() + 1}`, {signal: AbortSignal.timeout(POLL_LIMIT)});
    if (!response.ok) throw new Error(response.statusText);
    data = await response.json();
    data.runs ??= [];
    lost = false;
  } catch {
    lost = true;
  }
  setTimeout(poll, lost ? RETRY_EVERY : POLL_EVERY);
  render();
}

// storedTheme reads the theme, or stores a new one. A sandboxed page has no storage, and then the theme lasts until a reload.
function storedTheme(theme) {
  try {
    if (theme) localStorage.setItem('relapse-theme', theme);
    return localStorage.getItem('relapse-theme');
  } catch {
    return theme;
  }
}

function setUpTheme() {
  const root = document.documentElement, systemDark = matchMedia('(prefers-color-scheme: dark)');
  if (storedTheme()) root.dataset.theme = storedTheme();
  byId('theme').hidden = false;
  byId('theme').onclick = () => {
    const dark = root.dataset.theme ? root.dataset.theme === 'dark' : systemDark.matches;
    root.dataset.theme = storedTheme(dark ? 'light' : 'dark');
    render();
  };
  systemDark.onchange = render;
}

history.scrollRestoration = 'manual';
onhashchange = () => {
  render();
  if (shown) document.querySelector('h1').focus({preventScroll: true});
};
setUpTheme();
render();
if (live) poll();
