// The board shows the platform, the checks and the timeline at one moment.

const USERS = 'Users', USERS_SUCCESS = "Users' success, in percent";
// The layers of the platform, each resting on the next.
const LAYERS = ['Workloads', 'Nodes', 'Control plane', 'etcd', 'Infrastructure'];
const PART_WORDS = {ok: 'healthy', degraded: 'degraded', down: 'down', unknown: 'unknown'};
const CHECK_WORDS = {ok: 'passes', degraded: 'has not finished', down: 'fails', unknown: 'has not been run'};
const WORST_FIRST = ['down', 'degraded', 'unknown', 'ok'];
// The timeline shows this many writes, and those that did harm. The list below it has them all.
const MOST_WRITES = 300;

const byHealth = (a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health);
const statesAt = (tracks, at) =>
  (tracks ?? []).map(track => ({name: track.name, layer: track.layer, public: Boolean(track.public), ...stateAt(track, at)}));

// suffering is what users meet: the work that fails, and the Services that do not answer.
function suffering(story, at) {
  const failing = statesAt(story.checks, at).filter(check => check.health === 'down').sort((a, b) => b.public - a.public);
  const calls = statesAt(story.parts, at).filter(part => part.layer === USERS && part.health === 'down');
  const troubles = [...failing.map(check => `not true: ${check.name}`), ...calls.map(part => part.detail)];
  const others = troubles.length > 1 ? `, and ${troubles.length - 1} more` : '';
  return troubles.length ? [{name: "Users' work", health: 'down', detail: troubles[0] + others}] : [];
}

// usersSuccess is the share of the checks and of the users' calls that succeed, at each moment when a check's state is known.
function usersSuccess(story) {
  const checks = story.checks ?? [], tracks = [...checks, ...(story.parts ?? []).filter(part => part.layer === USERS)];
  const isKnown = state => ['ok', 'down'].includes(state.health);
  const moments = new Set(tracks.flatMap(track => track.changes ?? []).map(change => change.at));
  const at = [...moments.add(story.until)].sort((a, b) => a - b).filter(moment => statesAt(checks, moment).some(isKnown));
  const share = states => Math.round(100 * states.filter(state => state.health === 'ok').length / states.length);
  return {name: USERS_SUCCESS, at, values: at.map(moment => share(statesAt(tracks, moment).filter(isKnown)))};
}

// platform leads with what users suffer. Then it lists what is broken, the deepest layer first since a cause lies below its symptoms.
function platform(story, at) {
  const parts = statesAt(story.parts, at).filter(part => part.layer !== USERS);
  if (!parts.some(part => part.detail)) return el('p.soft', null, 'No part has been looked at yet.');
  const deepestFirst = (a, b) => LAYERS.indexOf(b.layer) - LAYERS.indexOf(a.layer);
  const faulty = parts.filter(part => ['down', 'degraded'].includes(part.health)).sort((a, b) => byHealth(a, b) || deepestFirst(a, b));
  const broken = [...suffering(story, at), ...faulty];
  const card = part => el('li.part.' + part.health, null,
    icon(part.health, PART_WORDS[part.health]), el('div', null, el('b', null, part.name), el('span', null, part.detail)));
  const chip = part => el('li.' + part.health, {title: part.detail ?? 'not seen yet'},
    icon(part.health, PART_WORDS[part.health]), part.name);
  const layer = name => {
    const members = parts.filter(part => part.layer === name);
    return members.length > 0 && el('div.layer', null, el('h3', null, name), el('ul', null, members.map(chip)));
  };
  const unseen = parts.some(part => part.health === 'unknown');
  const calm = ['None of these parts is known to be broken.', unseen && ' A ? marks a part whose state is not shown.'];
  return [broken.length ? el('ul.broken', null, broken.map(card)) : el('p.calm', null, calm), el('div.layers', null, LAYERS.map(layer))];
}

function checkList(story, at) {
  return statesAt(story.checks, at).sort(byHealth).map(check =>
    el('li.' + check.health, {title: check.detail}, icon(check.health, CHECK_WORDS[check.health]), el('span', null, check.name)));
}

function checksHeading(story, at) {
  const checks = statesAt(story.checks, at);
  const counted = health => checks.filter(check => check.health === health).length;
  const stale = story.checksPaused && marksOf(story, 'phase').findLast(mark => mark.at <= at)?.text === 'remediate';
  return ['Checks', checks.length > 0 && el('span', null,
    ` · ${counted('ok')} of ${checks.length} passing`,
    stale ? ' before the fix began' : counted('degraded') > 0 && `, ▲ ${counted('degraded')} not finished`)];
}

const churnWords = steps => steps[0] + (steps.length > 1 ? `, and ${count(steps.length - 1, 'more step')}` : '');

// timelineEntries take a finished run's writes from its list of actions, which knows what each changed and which did harm.
function timelineEntries(run) {
  const story = run.story, writes = writesOf(run);
  const replaced = writes.length ? ['phase', 'action', 'denied'] : ['phase'];
  const entries = (story.marks ?? [])
    .filter(mark => !replaced.includes(mark.kind))
    .map(mark => ({...mark, body: el('span', null, mark.text)}));
  for (const action of writes.filter((action, i) => i < MOST_WRITES || action.harm)) {
    const kind = action.harm ? 'harm' : action.denied ? 'denied' : 'action';
    entries.push({at: storyTime(story, action.at), kind, body: describeWrite(action, 3)});
  }
  const churned = phaseStart(story, 'churn');
  if (churned != null && run.churn?.length) entries.push({at: churned, kind: 'churn', body: el('span', null, churnWords(run.churn))});
  return entries.sort((a, b) => a.at - b.at);
}

function timeline(run, at) {
  return timelineEntries(run).map(entry => el(`li.${entry.kind}${entry.at > at ? '.later' : ''}`, null,
    el('time', null, clock(entry.at)), el('b.kind', null, entry.kind), el('div', null, entry.body)));
}

class Board {
  constructor() {
    this.charts = new Map();
    this.platform = el('div.scrolls', {tabindex: 0, role: 'group', 'aria-label': 'Platform'});
    this.checksHeading = el('h2');
    this.checks = el('ul.scrolls', {tabindex: 0, 'aria-label': 'Checks'});
    this.figures = el('div.scrolls');
    this.signals = el('section.panel.signals', {'aria-label': 'Signals'}, this.figures);
    this.timeline = el('ol.scrolls', {tabindex: 0, 'aria-label': 'Timeline'});
    this.users = new Chart(USERS_SUCCESS);
    this.usersPanel = el('section.panel.users', null, this.users.node);
    this.node = el('div.board', null,
      el('div.column', null, panel('platform', 'What is broken', this.platform)),
      el('div.column', null, el('section.panel.checks', null, this.checksHeading, this.checks), this.signals),
      el('div.column', null, this.usersPanel, panel('timeline', 'Timeline', this.timeline)));
    new ResizeObserver(() => this.scrollTimeline()).observe(this.timeline);
    new ResizeObserver(() => this.placeUsers()).observe(this.node);
  }

  // placeUsers puts their chart in the column that has room: on half a screen, the timeline has little.
  placeUsers() {
    const column = this.node.children[matchMedia('(max-aspect-ratio: 5/4)').matches ? 1 : 2];
    if (this.usersPanel.parentNode !== column) column.prepend(this.usersPanel);
  }

  show(run, at, past) {
    const story = run.story;
    this.past = past;
    update(this.platform, platform(story, at));
    update(this.checksHeading, checksHeading(story, at));
    update(this.checks, checkList(story, at));
    const success = usersSuccess(story);
    this.usersPanel.hidden = !success.at.length;
    this.users.show(success, story, at);
    this.signals.hidden = !story.series?.length;
    for (const series of story.series ?? []) {
      this.chart(series.name).show(series, story, at);
    }
    if (update(this.timeline, timeline(run, at))) this.scrollTimeline();
  }

  chart(name) {
    if (!this.charts.has(name)) {
      this.charts.set(name, new Chart(name));
      this.figures.append(this.charts.get(name).node);
    }
    return this.charts.get(name);
  }

  // scrollTimeline brings into view the first harm, or else the latest entry.
  scrollTimeline() {
    const list = this.timeline;
    const entry = (!this.past && list.querySelector('li.harm')) || [...list.querySelectorAll(':scope > li:not(.later)')].at(-1);
    list.scrollTop = entry ? entry.offsetTop + entry.offsetHeight - list.clientHeight + 1 : 0;
  }
}
