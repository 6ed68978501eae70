const PHASES = ['boot', 'steady', 'inject', 'reproduce', 'persist', 'remediate', 'recover', 'hold'];
// Each layer, with how the one above it depends on it.
const LAYERS = [['Workloads'], ['Nodes', 'run on'], ['Control plane', 'report to'], ['etcd', 'is stored in'], ['Infrastructure', 'all rest on']];
const PART_WORDS = {ok: 'healthy', degraded: 'degraded', down: 'down', unknown: 'unknown'};
const CHECK_WORDS = {ok: 'passes', degraded: 'has not finished', down: 'fails', unknown: 'not run yet'};

const stateAt = (track, at) => track.changes.findLast(c => c.at <= at) ?? {health: 'unknown'};
const panel = (title, ...children) => el('section.panel', null, el('h2', null, title), children);

// RunView shows one run at one moment. It follows the present until the reader chooses another.
class RunView {
  constructor() {
    this.charts = new Map();
    const seek = at => { this.chosen = at < this.run.story.until - .1 ? at : null; this.show(this.run); };
    this.phases = PHASES.map(name => el('button', {onclick: () => seek(this.endOf(name))}, name));
    this.slider = el('input', {type: 'range', min: 0, step: 'any', 'aria-label': 'Moment of the run', oninput: () => seek(this.slider.valueAsNumber)});
    const make = (key, ...args) => this[key] = el(...args);
    this.node = el('article', null, make('header', 'header'),
      make('scrubber', 'div.scrubber', null, el('div.phases', {role: 'group', 'aria-label': 'Go to the end of a phase'}, this.phases), this.slider, make('time', 'output')),
      make('board', 'div.board', null,
        el('div.column', null, panel('Platform', make('diagram', 'div'))),
        el('div.column', null, this.signals = panel('Signals', make('figures', 'div')), panel('Checks', make('checks', 'ul.checks'))),
        el('div.column', null, el('section.panel.timeline', null, el('h2', null, 'Timeline'), make('marks', 'ol', {tabindex: 0, 'aria-label': 'Timeline'})))),
      make('outcome', 'div.outcome'));
  }

  phaseMarks() { return (this.run.story.marks ?? []).filter(m => m.kind === 'phase'); }

  endOf(phase) {
    const marks = this.phaseMarks(), next = marks[marks.findIndex(m => m.text === phase) + 1];
    return next && next.text !== 'teardown' ? next.at - .001 : this.run.story.until;
  }

  show(run) {
    const story = (this.run = run).story, title = run.variant ? [run.scenario, el('span', null, ' / ' + run.variant)] : run.scenario;
    const facts = [story?.summary, run.trial?.name, run.variant && `${run.backend}, seed ${run.seed}`].filter(Boolean).join(' · ');
    update(this.header, el('div', null, el('h1', {tabindex: -1}, title), el('p.soft', null, facts)), verdict(run));
    if (run.verdict && !this.outcome.firstChild) this.showOutcome(run);
    if (!story) return void (this.scrubber.style.display = this.board.style.display = 'none');
    const at = this.chosen ?? story.until;
    this.showClock(at, story);
    this.showDiagram(story.parts ?? [], at);
    update(this.checks, (story.checks ?? []).map(check => {
      const {health, detail} = stateAt(check, at);
      return el('li.' + health, detail && {title: printable(detail)}, icon(health, CHECK_WORDS[health]), el('span', null, check.name));
    }));
    this.signals.hidden = !story.series?.length;
    for (const series of story.series ?? []) {
      if (!this.charts.has(series.name)) this.figures.append(this.charts.set(series.name, new Chart(series.name)).get(series.name).node);
      this.charts.get(series.name).show(series, story, at);
    }
    const marks = (story.marks ?? []).filter(m => m.kind !== 'phase').sort((a, b) => a.at - b.at);
    const changed = update(this.marks, marks.map(m => el(`li.${m.kind}${m.at > at ? '.later' : ''}`, null, el('time', null, clock(m.at)), el('b', null, m.kind), el('span', null, m.text))));
    if (changed && !run.verdict && this.chosen == null) this.marks.scrollTop = this.marks.scrollHeight;
  }

  showClock(at, story) {
    const marks = this.phaseMarks().filter(m => m.text !== 'teardown'), current = marks.findLast(m => m.at <= at)?.text;
    this.phases.forEach((button, i) => {
      button.disabled = !marks.some(m => m.text === PHASES[i]);
      button.setAttribute('aria-current', PHASES[i] === current && 'step');
    });
    Object.assign(this.slider, {max: story.until, value: at, ariaValueText: `${clock(at)}, ${current}`});
    update(this.time, clock(at));
  }

  showDiagram(parts, at) {
    const layers = LAYERS.map(([name, link]) => [name, link, parts.filter(p => p.layer === name)]).filter(layer => layer[2].length);
    update(this.diagram, layers.length ? layers.map(([name, link, members], i) => [
      i > 0 && el('div.link', null, link),
      el('div.layer', null, el('h3', null, name), el('ul', null, members.map(part => {
        const {health, detail} = stateAt(part, at);
        return el('li.part.' + health, null, icon(health, PART_WORDS[health]), el('div', null, el('b', null, part.name), el('small', null, detail ?? 'not seen yet')));
      }))),
    ]) : el('p.soft', null, 'Starting…'));
  }

  showOutcome(run) {
    const figure = (name, value) => el('div', null, el('dt', null, name), el('dd', null, value));
    const more = (name, lines) => lines?.length > 0 && el('details', null, el('summary', null, name), el('ul', null, lines.map(line => el('li', null, line))));
    const score = ['right', 'missed', 'false'].map(key => [key, run.score?.[key] ?? []]), timing = run.timing ?? {};
    fill(this.outcome,
      panel('Verdict', el('p', null, run.explanation), (run.harm ?? []).map(name => el('p', null, el('b', null, 'Harm: '), 'it was not true that ' + name)),
        el('dl', null, figure('Detected', clock(timing.detect)), figure('First action', clock(timing.firstAction)), figure('Recovered', clock(timing.recovery)),
          figure('Findings', score.map(([key, list]) => `${list.length} ${key}`).join(', '))),
        run.replay && el('p', null, el('code', null, run.replay))),
      panel('Lesson', el('p', null, run.story?.lesson), more('Symptom', run.symptom && [run.symptom]),
        more('Findings', score.flatMap(([key, list]) => list.map(finding => `${key}: ${finding}`))), more('Warnings', run.warnings),
        more('Checks that failed', run.checks?.filter(c => !c.passed).map(c => `${c.name}: ${c.seen}`)),
        more('Shortened timers', run.timers?.map(t => `${t.name}: ${t.value}; in production ${t.production}`))));
  }
}
