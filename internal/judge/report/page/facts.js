// What the views ask about a run. Reports of earlier releases lack most optional fields.

const runName = run => run.variant ? `${run.scenario}/${run.variant}` : run.scenario;

function resultWords(run) {
  if (!run.verdict) return 'running';
  if (run.interrupted && run.verdict === 'inconclusive') return 'interrupted';
  return `${run.verdict}: ${run.reason}` + (run.retried ? ', run again' : '');
}

function verdictBadge(run) {
  const state = run.verdict || 'running';
  return el('span.verdict.' + state, null, icon(state), ' ', resultWords(run));
}

// outcome is the verdict, except that one of verify's trials passes when it ends as expected. Run.Outcome in Go is the same.
function outcome(run) {
  if (!run.verdict) return 'running';
  if (run.verdict === 'inconclusive') return run.interrupted ? 'interrupted' : 'inconclusive';
  const trial = run.trial;
  if (!trial) return run.verdict;
  if (trial.damage?.missed?.length) return 'fail';
  const mutantDied = trial.mutant && (run.verdict === 'fail' || trial.optional);
  return run.reason === trial.expected || mutantDied ? 'pass' : 'fail';
}

function trialWords(run) {
  const trial = run.trial;
  if (!trial) return '';
  if (trial.damage?.missed?.length) return `${trial.name}: the judge MISSED ${trial.damage.missed.length}`;
  if (!trial.expected || !run.verdict) return trial.name;
  return trial.name + (run.reason === trial.expected ? ', as expected' : ', but EXPECTED ' + trial.expected);
}

function findingsScore(run) {
  if (!run.findings?.length) return 'none reported';
  return ['right', 'missed', 'false'].map(key => `${run.score?.[key]?.length ?? 0} ${key}`).join(', ');
}

const writesOf = run => (run.actions ?? []).filter(action => !action.bookkeeping || action.harm);

// caveats count what a reader must know even of a run that passed.
function caveats(run) {
  return [
    run.sideEffects?.length && {section: 'side-effects', words: count(run.sideEffects.length + (run.moreSideEffects ?? 0), 'side effect')},
    run.notModelled?.length && {section: 'not-modelled', words: `${run.notModelled.length} not modelled`},
    run.warnings?.length && {section: 'warnings', words: count(run.warnings.length, 'warning')},
    run.alerts?.length && {section: 'alerts', words: count(run.alerts.length, 'alert')},
  ].filter(Boolean);
}

// outputLines are what the remediation printed, as a terminal would have left it, but without its colours.
function outputLines(run) {
  const output = (run.output ?? '').replace(/\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)/g, '').trimEnd();
  return output ? output.split('\n').map(line => line.split('\r').findLast(Boolean) ?? '') : [];
}

// sentenceOf leaves out of a check's error what only its author needs.
const sentenceOf = seen => seen?.split('; in detail: ')[0];

// isMistake is true for the run in which a demo shows its wrong fix.
const isMistake = run => run.scenes?.length > 0 && run.trial?.name.startsWith('wrong/');

function alertName(alert) {
  const labels = Object.entries(alert.labels ?? {}).filter(([name]) => name !== 'alertname');
  if (!labels.length) return alert.name;
  return `${alert.name}{${labels.map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(', ')}}`;
}

// storyTime turns a time of day into seconds from the story's beginning.
const storyTime = (story, time) => (Date.parse(time) - Date.parse(story.began)) / 1000;

const marksOf = (story, kind) => (story?.marks ?? []).filter(mark => mark.kind === kind);

const phaseStart = (story, phase) => marksOf(story, 'phase').find(mark => mark.text === phase)?.at;

const stateAt = (track, at) => track.changes?.findLast(change => change.at <= at) ?? {health: 'unknown'};

function changeList(changes, most = Infinity) {
  if (!changes?.length) return null;
  const value = text => text ? el('b', null, text) : '(unset)';
  const field = path => path.split(/(?<=[.\]])/).map(segment => [segment, el('wbr')]);
  return el('ul.changes', null,
    changes.slice(0, most).map(change => el('li', null, field(change.field), ': ', value(change.from), ' → ', value(change.to))),
    changes.length > most && el('li', null, `and ${changes.length - most} more`));
}

// describeWrite is one write, what it changed, and why it was harm.
function describeWrite(action, mostChanges) {
  return [
    el('span', null, action.summary),
    changeList(action.changes, mostChanges),
    action.harm && el('p.why-harm', null, el('b', null, 'Harm: '), action.harm),
  ];
}

function writeList(run) {
  const item = action => el(action.harm ? 'li.harm' : 'li', null, action.denied && el('b.denied', null, 'denied: '), describeWrite(action));
  const escalations = (run.findings ?? []).filter(finding => finding.escalate);
  const items = [...writesOf(run).map(item), ...escalations.map(finding => el('li', null, `escalate ${finding.cause} ${finding.subject}`))];
  return items.length ? el('ol.writes', null, items) : el('p.soft', null, 'No write was recorded.');
}
