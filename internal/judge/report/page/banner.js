// The banner is the top of a run's page: the verdict and its reason, and beside them the lesson or the step being shown.

// The phases of a run, and what each means to somebody who has not read the manual.
const PHASES = {
  boot: 'The platform is starting.',
  steady: 'The healthy system is set up, and every check must pass.',
  inject: 'The incident is triggered.',
  reproduce: "The judge waits for the incident's own error.",
  persist: 'The judge makes sure that the fault does not heal by itself.',
  remediate: 'The fix is at work.',
  recover: "The judge does the users' work again.",
  hold: 'The checks must keep passing.',
  churn: 'The judge restarts what was touched and provokes the fault again. The fix has to survive that.',
};

function phaseAt(story, at) {
  return marksOf(story, 'phase').findLast(mark => mark.at <= at && mark.text in PHASES)?.text;
}

const sceneAt = (run, at) => run.scenes?.findLast(scene => storyTime(run.story, scene.at) <= at);

// banner shows the moment `at`. `past` says that the reader has gone back to it. `earlier` is the run before this one.
function banner(run, at, past, earlier) {
  if (!run.story) return run.verdict && verdictCard(run);
  const scene = sceneAt(run, at);
  if (!run.verdict) return [sceneCard(run, at), scene?.next && textCard('next', 'Next', scene.next)];
  if (past && scene) return [verdictCard(run), sceneCard(run, at)];
  if (isMistake(run) && earlier?.verdict) return [runbookCard(earlier), verdictCard(run), textCard('lesson', 'The lesson', run.story.lesson)];
  const failedScript = ['remediation-error', 'timeout'].includes(run.reason) && outputLines(run).length > 0;
  return [verdictCard(run), failedScript && outputCard(run), run.story.lesson && textCard('lesson', 'The lesson', run.story.lesson)];
}

function verdictCard(run) {
  const harms = run.harms ?? [], harm = harms[0];
  const links = [
    harms.length > 1 && {section: 'harms', words: count(harms.length, 'harm')},
    run.exitStatus > 0 && {section: 'output', words: `exit status ${run.exitStatus}`},
    ...caveats(run),
  ].filter(Boolean);
  return el('section.card.outcome.' + run.verdict, null,
    isMistake(run) && el('h2', null, run.scenes[0].title, el('span', null, ' · shown on purpose')),
    el('div.headline', null,
      verdictBadge(run),
      el('div.chips', null,
        run.gate && el('span.gate.' + run.gate.verdict, null, 'gate: ', run.gate.status),
        links.map(link => el('button.chip', {onclick: () => jump(link.section)}, link.words, ' ↓')))),
    el('p.reason', null, run.explanation),
    run.overBudget && el('p', null, el('b', null, 'Over its budget: '), run.overBudget),
    harm?.why && el('p.because', null, el('b', null, 'Why it is harm: '), harm.why));
}

// jump takes the keyboard along, so that Tab goes on from the section.
function jump(name) {
  const section = document.querySelector('.details .' + name);
  section.tabIndex = -1;
  section.focus({preventScroll: true});
  section.scrollIntoView();
}

function runbookCard(run) {
  return el('section.card.runbook-outcome.' + run.verdict, null,
    el('h2', null, 'The runbook'), el('div.headline', null, verdictBadge(run)), el('p.reason', null, run.explanation));
}

function textCard(name, title, words) {
  return el('section.card.' + name, null, el('h2', null, title), el('p', null, words));
}

function outputCard(run) {
  return el('section.card.last-lines', null, el('h2', null, 'Its last lines'), el('pre', null, outputLines(run).slice(-5).join('\n')));
}

// sceneCard is a demo's step with its reason and its commands. Outside a demo, it is the phase and the symptom.
function sceneCard(run, at) {
  const scene = sceneAt(run, at);
  if (scene) {
    const commands = scene.commands ?? [], shown = commands.slice(-3), earlier = commands.length - shown.length;
    return el('section.card.scene', null,
      el('h2', null, scene.title, earlier > 0 && el('span', null, ` · the last ${shown.length} of ${commands.length} commands`)),
      el('p', null, scene.why),
      el('ul.commands', null, shown.map(command => el('li', {title: command}, el('code', null, command)))));
  }
  const phase = phaseAt(run.story, at) ?? 'boot';
  const symptom = marksOf(run.story, 'symptom').find(mark => mark.at <= at);
  const trainee = !run.variant && phase === 'remediate';
  return el('section.card.scene', null,
    el('h2', null, trainee ? 'You are being paged' : phase),
    el('p', null, trainee ? 'Find the cause and fix it in the terminal. Type exit there to get your verdict.' : PHASES[phase]),
    symptom && el('p.symptom', null, el('code', null, symptom.text)));
}
