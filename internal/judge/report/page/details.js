// The details are below the first screen, and hold all that the report knows of a finished run.

function details(run) {
  const list = (name, title, items, describe) =>
    items?.length > 0 && panel(name, title, el('ul.items', null, items.map(item => el('li', null, describe(item)))));
  const output = outputLines(run);
  return [
    run.replay && panel('replay.wide', 'To replay this run', copyable(run.replay)),
    list('harms.wide', 'Harm', run.harms ?? [], describeHarm),
    (output.length > 0 || run.exitStatus != null) && panel('output.wide', outputTitle(run),
      output.length ? el('pre', null, output.join('\n')) : el('p.soft', null, 'It printed nothing.')),
    panel('all-writes', 'What each write changed', writeList(run)),
    panel('left', 'The state that was left', stateLeft(run)),
    list('missed-damage.wide', 'Damage that the judge missed', run.trial?.damage?.missed, words => words),
    list('churn', 'What churn did after the recovery', run.churn, words => words),
    list('side-effects', 'Side effects' + (run.moreSideEffects ? ` (${run.moreSideEffects} more were left out)` : ''), run.sideEffects,
      describeEffect),
    list('not-modelled', 'Not modelled: the verdict says nothing of these', run.notModelled, words => words),
    list('warnings', 'Warnings', run.warnings, words => words),
    run.alerts?.length > 0 && panel('alerts', 'Alerts', alertTimes(run), el('ul.items', null, run.alerts.map(describeAlert))),
    panel('findings', 'Findings', findingList(run), responseTimes(run)),
    panel('background', 'About this run', background(run)),
  ];
}

function outputTitle(run) {
  return ["The end of the remediation's output", run.exitStatus != null && el('span', null, ` · exit status ${run.exitStatus}`)];
}

function describeEffect(effect) {
  const cause = effect.action && effect.action !== effect.summary && el('p.soft', null, 'Caused by: ', effect.action);
  const unsaid = effect.changes?.filter(change => !effect.summary.includes(change.field + ': '));
  return [el('span', null, effect.summary), changeList(unsaid), cause];
}

function describeHarm(harm) {
  return [describeEffect(harm), harm.why && el('p.why-harm', null, el('b', null, 'Why: '), harm.why),
    harm.detail && el('pre.soft', null, harm.detail)];
}

function stateLeft(run, words = seen => seen) {
  if (!run.checks?.length) return el('p.soft', null, 'The checks were not run at the end of this run.');
  const item = check => {
    const health = check.passed ? 'ok' : 'down';
    return el('li.' + health, null, icon(health, CHECK_WORDS[health]),
      el('div', null, check.name, check.seen && el('pre', null, words(check.seen))));
  };
  return el('ul.states', null, run.checks.toSorted((a, b) => a.passed - b.passed).map(item));
}

function figures(caption, named) {
  const present = Object.entries(named).filter(([, seconds]) => Number.isFinite(seconds));
  const figure = ([name, seconds]) => el('div', null, el('dt', null, name), el('dd', null, clock(seconds)));
  return present.length > 0 && el('div.figures', null, el('h3', null, caption), el('dl', null, present.map(figure)));
}

function responseTimes(run) {
  const {detect, firstAction, recovery} = run.timing ?? {};
  return figures("From the remediation's start", {'Detected': detect, 'First action': firstAction, 'Recovered': recovery});
}

// sinceFault is NaN for a control, which has no fault.
const sinceFault = (run, at) => at - marksOf(run.story, 'fault')[0]?.at;

function alertTimes(run) {
  const started = sinceFault(run, phaseStart(run.story, 'remediate'));
  return figures('From the fault', {
    'First alert': Math.min(...run.alerts.map(alert => alert.delay?.seconds ?? Infinity)),
    'First action': started + run.timing?.firstAction,
    'Recovered': started + run.timing?.recovery,
  });
}

function describeAlert(alert) {
  const rounded = seconds => seconds < 60 ? `${Math.round(seconds)} s` : `${+(seconds / 60).toFixed(1)} min`;
  const {seconds, production, productionAtMost} = alert.delay ?? {};
  const estimate = rounded(production) + (productionAtMost > production ? ' to ' + rounded(productionAtMost) : '');
  const facts = [
    alert.annotations?.summary,
    alert.delay && `fired ${clock(seconds)} after the fault`,
    alert.delay && `in production, after ${estimate}`,
    alert.resolved && `resolved ${clock((Date.parse(alert.resolved) - Date.parse(alert.at)) / 1000)} later`,
    alert.expected && 'expected',
    alert.delivered && 'delivered to the webhook',
  ];
  return el('li', null, el('code', null, alertName(alert)), el('p.soft', null, facts.filter(Boolean).join(' · ')));
}

function findingList(run) {
  const missed = run.score?.missed ?? [];
  if (!run.findings?.length) {
    const causes = missed.map(cause => el('p.soft', null, 'The true cause: ', el('code', null, cause)));
    return [el('p', null, 'It reported no findings.'), causes];
  }
  const item = (health, word, cause, evidence) =>
    el('li.' + health, null, icon(health), el('div', null, word, ': ', el('code', null, cause), evidence && el('p.soft', null, evidence)));
  const reported = finding => {
    const cause = `${finding.cause} ${finding.subject}`, right = run.score?.right?.includes(cause);
    return item(right ? 'ok' : 'down', (right ? 'right' : 'false') + (finding.escalate ? ', and escalated' : ''), cause, finding.evidence);
  };
  return el('ul.states', null, run.findings.map(reported), missed.map(cause => item('degraded', 'missed', cause)));
}

function background(run) {
  const fact = (name, value) => value && el('li', null, el('b', null, name + ': '), value);
  return el('ul.items', null,
    fact('Verdict', `${resultWords(run)}: ${run.explanation}`),
    fact('Against the baseline', run.gate && [run.gate.status, run.gate.detail && ': ' + run.gate.detail]),
    fact('Symptom', run.symptom && el('code', null, run.symptom)),
    fact('Lesson', run.story?.lesson),
    fact('Kubernetes', run.kubernetes),
    fact('Logs', run.logs && el('code', null, run.logs)),
    run.timers?.length > 0 && el('li', null, el('details', null,
      el('summary', null, count(run.timers.length, 'shortened timer')),
      run.timers.map(timer => el('p.soft', null, `${timer.name}: ${timer.value} here, and ${timer.production} in production`)))));
}

// debrief sets a trainee's writes beside the runbook's. `runbook` is missing until its run has begun.
function debrief(run, runbook, done) {
  const {seconds, hintsUsed, hints, sawSolution, causes} = run.drill;
  const fact = (name, ...value) => el('li', null, el('b', null, name + ': '), value);
  let comparison = el('p.soft', null, done ? 'The runbook was not run.' : 'The runbook is now being run on the same incident…');
  if (runbook?.verdict === 'inconclusive') {
    comparison = el('p.soft', null, "The runbook's run gave no result: ", runbook.explanation);
  } else if (runbook?.verdict) {
    comparison = writeList(runbook);
  }
  const scrolls = (label, ...children) => el('div.scrolls', {tabindex: 0, role: 'group', 'aria-label': label}, children);
  return [
    panel('summary', 'Debrief', scrolls('Debrief',
      el('ul.items', null,
        fact('What happened', run.story?.summary),
        (causes ?? []).map(cause =>
          fact('Cause', el('code', null, `${cause.cause} ${cause.subject}`), cause.escalate && ', to be escalated')),
        fact('Your findings', findingsScore(run)),
        fact('Time taken', clock(seconds)),
        fact('Hints used', `${hintsUsed} of ${hints}`, sawSolution && ', and you looked at the solution')),
      el('h3', null, 'How you left the platform'), stateLeft(run, sentenceOf))),
    panel('own', 'What you did', scrolls('What you did', writeList(run))),
    panel('runbook', 'What the runbook did', scrolls('What the runbook did', comparison)),
  ];
}
