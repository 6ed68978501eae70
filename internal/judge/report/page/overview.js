// The overview lists a batch's runs. Its filters are kept in the address, so that Back and a reload keep them.

const OUTCOME_STATES = {pass: 'pass', fail: 'fail', inconclusive: 'inconclusive', interrupted: 'inconclusive', running: 'running'};
const TRIAL_WORDS = {pass: 'as expected', fail: 'not as expected'};

const familyOf = run => run.family || run.scenario;

// Row is one run of the table, with what the filters ask about it.
class Row {
  constructor(run, index, gated) {
    this.outcome = run.retried ? 'run again' : outcome(run);
    this.family = familyOf(run);
    this.gate = run.gate?.status;
    const notes = caveats(run).map(caveat => caveat.words).join(' · ');
    const name = runName(run), place = `${run.backend}, seed ${run.seed}`;
    this.words = [name, this.family, resultWords(run), trialWords(run), run.explanation, this.gate, place, run.distribution, notes,
      run.symptom, run.page, run.output]
      .join(' ').toLowerCase();
    const times = [run.timing?.detect, run.timing?.firstAction, run.timing?.recovery, run.verdict ? run.seconds : null];
    const lastWords = ['remediation-error', 'timeout'].includes(run.reason) && outputLines(run).at(-1);
    this.link = el('a', {href: '#' + (index + 1)}, name);
    this.node = el('tr', null,
      el('td', null, verdictBadge(run)),
      gated && el('td', null, run.gate && el('span.gate.' + run.gate.verdict, {title: run.gate.detail}, run.gate.status)),
      el('td', null,
        this.link, ' ', el('span.soft', null, [trialWords(run), place].filter(Boolean).join(' · ')),
        run.verdict !== 'pass' && run.explanation && el('small', null, run.explanation),
        lastWords && el('small', null, el('code', null, lastWords.slice(0, 300))),
        notes && el('small.notes', null, notes)),
      el('td', null, run.verdict && findingsScore(run)),
      times.map(seconds => el('td.time', null, clock(seconds))));
  }

  matches({verdict, family, gate, text}) {
    const wanted = (filter, value) => !filter || filter === value;
    return wanted(verdict, this.outcome) && wanted(family, this.family) && wanted(gate, this.gate) &&
      (text ?? '').toLowerCase().split(/\s+/).every(word => this.words.includes(word));
  }
}

// tally counts rows by one of their properties, in order of first appearance.
function tally(rows, property) {
  const counts = new Map();
  for (const row of rows) {
    if (row[property]) counts.set(row[property], (counts.get(row[property]) ?? 0) + 1);
  }
  return counts;
}

class Overview {
  constructor() {
    this.rows = [];
    this.filters = {};
    this.header = el('header');
    this.notices = el('div.notices');
    this.absent = el('div.notices', {role: 'alert'});
    this.families = el('div.families', {role: 'group', 'aria-label': 'Show one family'});
    this.choices = el('div.choices', {role: 'group', 'aria-label': 'Show one verdict'});
    const oninput = () => this.setFilter('text', this.search.value);
    this.search = el('input', {type: 'search', placeholder: 'Filter by name, reason or text', 'aria-label': 'Filter by text', oninput});
    this.shown = el('output.soft');
    this.head = el('thead');
    this.body = el('tbody');
    this.node = el('div.overview', null, this.header, this.absent, this.notices, this.families,
      el('div.filters', null, this.choices, this.search, this.shown),
      el('div.panel', null, el('table', null, this.head, this.body)));
  }

  // address is that of the overview, or of a run's number, with the filters.
  address(place = 'all') {
    const query = new URLSearchParams(Object.entries(this.filters).filter(([, value]) => value)).toString();
    return `#${place}${query && '?'}${query}`;
  }

  // neighbours are the indexes of the nearest runs before and after one that pass the filters, or -1.
  neighbours(index) {
    const passes = row => row.matches(this.filters);
    return [this.rows.findLastIndex((row, i) => i < index && passes(row)), this.rows.findIndex((row, i) => i > index && passes(row))];
  }

  setFilter(name, value) {
    this.filters[name] = value;
    history.replaceState(null, '', this.address());
    this.applyFilters();
  }

  // load also serves a run's page, whose Previous and Next go by the filters.
  load(data, query) {
    this.filters = Object.fromEntries(new URLSearchParams(query));
    if (this.search.value !== (this.filters.text ?? '')) this.search.value = this.filters.text ?? '';
    if (data !== this.data) {
      this.data = data;
      this.showRuns(data);
    }
  }

  // show is given the number of a run that the address asks for in vain, if there is one.
  show(absent) {
    update(this.absent, absent && el('p.card.inconclusive', null, icon('inconclusive'), ` There is no run ${absent} in this report.`));
    this.applyFilters();
  }

  showRuns({runs, planned, gate, done}) {
    const gated = runs.some(run => run.gate);
    const finished = runs.filter(run => run.verdict && !run.retried).length;
    const missing = done && planned > finished;
    const title = planned > finished ? `${finished} of ${count(planned, 'run')}` : count(runs.length, 'run');
    update(this.header, el('h1', {tabindex: -1}, title));
    update(this.notices,
      gate && el('p.card.' + gate.verdict, null, icon(gate.verdict), ' ', el('b', null, gate.headline),
        gate.notRun?.length > 0 && el('small', null, 'Not run: ', gate.notRun.join('; '))),
      missing && el('p.card.inconclusive', null, icon('inconclusive'), ' ', el('b', null, 'This report is incomplete. '),
        `${planned - finished} of ${count(planned, 'planned run')} ${planned - finished === 1 ? 'was' : 'were'} never done.`));
    const heading = (name, words) => el('th.' + name, {scope: 'col'}, words);
    update(this.head, el('tr', null,
      heading('result', 'Verdict'), gated && heading('against', 'Gate'), heading('name', 'Run'), heading('score', 'Findings'),
      ['Detected', 'First action', 'Recovered', 'Whole run'].map(words => heading('time', words))));
    // A live batch sends every run again and again, and a row is rebuilt only when its run has changed.
    runs.forEach((run, i) => {
      const key = [runName(run), run.seed, run.verdict, run.retried, run.seconds, gated].join();
      const old = this.rows[i];
      if (old?.key === key) return;
      this.rows[i] = Object.assign(new Row(run, i, gated), {key});
      if (old) old.node.replaceWith(this.rows[i].node); else this.body.append(this.rows[i].node);
    });
    this.rows.splice(runs.length).forEach(row => row.node.remove());
  }

  applyFilters() {
    let shown = 0;
    for (const [i, row] of this.rows.entries()) {
      if (row.link.hash !== this.address(i + 1)) row.link.href = this.address(i + 1);
      const hidden = !row.matches(this.filters);
      if (row.node.hidden !== hidden) row.node.hidden = hidden;
      if (!hidden) shown++;
    }
    update(this.shown, shown < this.rows.length && `${shown} of ${count(this.rows.length, 'run')} shown`);
    const focused = document.activeElement?.dataset.filter;
    update(this.families, [...tally(this.rows, 'family').keys()].sort().map(family => this.familyButton(family)));
    update(this.choices,
      this.toggle('button', 'verdict', '', 'all ', el('b', null, this.rows.length)),
      [...tally(this.rows, 'outcome')].sort().map(([name, n]) =>
        this.toggle('button', 'verdict', name, this.outcomeWord(name), ' ', el('b', null, n))),
      [...tally(this.rows, 'gate')].sort().map(([name, n]) => this.toggle('button', 'gate', name, 'gate: ', name, ' ', el('b', null, n))));
    [...this.node.querySelectorAll('[data-filter]')].find(button => button.dataset.filter === focused)?.focus({preventScroll: true});
  }

  outcomeWord(name) { return (this.data.runs[0]?.trial && TRIAL_WORDS[name]) || name; }

  // toggle is a button that sets a filter, and clears it when pressed again.
  toggle(element, filter, value, ...children) {
    const pressed = (this.filters[filter] ?? '') === value;
    const onclick = () => this.setFilter(filter, pressed ? '' : value);
    return el(element, {'aria-pressed': String(pressed), 'data-filter': `${filter}=${value}`, onclick}, children);
  }

  familyButton(family) {
    const counts = tally(this.rows.filter(row => row.family === family), 'outcome');
    const present = Object.keys(OUTCOME_STATES).filter(name => counts.has(name));
    const part = (name, attributes, ...children) => el('span.' + OUTCOME_STATES[name], attributes, children);
    return this.toggle('button.family', 'family', family,
      el('b', null, family),
      el('span.bar', null, present.map(name => part(name, {style: `flex: ${counts.get(name)}`}))),
      el('span.counts', null, present.map(name =>
        part(name, null, icon(OUTCOME_STATES[name]), `${counts.get(name)} ${this.outcomeWord(name)}`))));
  }
}
