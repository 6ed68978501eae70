// Scrubber chooses a moment of a run. It calls seek with the moment, or with null for the present.
class Scrubber {
  constructor(seek) {
    this.buttons = Object.entries(PHASES).map(([phase, meaning]) =>
      el('button', {title: meaning, onclick: () => seek(this.endOf(phase))}, phase));
    const slide = () => seek(this.slider.max - this.slider.valueAsNumber < 1e-6 ? null : this.slider.valueAsNumber);
    this.slider = el('input', {type: 'range', min: 0, step: 'any', 'aria-label': 'Moment of the run', oninput: slide});
    this.time = el('output');
    const phases = el('div.phases', {role: 'group', 'aria-label': 'Go to the end of a phase'}, this.buttons);
    this.node = el('div.scrubber', null, phases, this.slider, this.time);
  }

  endOf(phase) {
    const marks = marksOf(this.story, 'phase');
    const next = marks[marks.findIndex(mark => mark.text === phase) + 1];
    if (!next || !(next.text in PHASES)) return null;
    return Math.max(next.at - .0005, phaseStart(this.story, phase));
  }

  show(story, at) {
    this.story = story;
    const current = phaseAt(story, at);
    for (const button of this.buttons) {
      button.disabled = phaseStart(story, button.textContent) == null;
      button.setAttribute('aria-current', button.textContent === current && 'step');
    }
    Object.assign(this.slider, {max: story.until, value: at, ariaValueText: `${clock(at)}, ${current}`});
    update(this.time, clock(at));
  }
}

// RunView shows one run at one moment. It follows the present until the reader chooses another.
class RunView {
  constructor() {
    this.chosen = null;
    this.header = el('header');
    this.banner = el('div.banner');
    this.debrief = el('div.debrief');
    this.scrubber = new Scrubber(at => {
      this.chosen = at;
      this.showMoment();
    });
    this.board = new Board();
    this.story = el('div.story', null, this.scrubber.node, this.board.node);
    this.details = el('div.details');
    this.stage = el('div.stage', null, this.header, this.banner, this.story);
    this.node = el('article', null, this.stage, this.details);
  }

  // show is given the runs before and after it too, since a demo and a drill each compare two.
  show(run, earlier, next, done) {
    Object.assign(this, {run, earlier});
    const facts = [run.story?.summary, trialWords(run), run.distribution, run.variant && `${run.backend}, seed ${run.seed}`].filter(Boolean);
    update(this.header,
      el('h1', {tabindex: -1}, run.scenario, run.variant && el('span', null, ' / ' + run.variant)),
      el('p.soft', null, facts.join(' · ')));
    if (run.drill) this.showDebrief(next, done);
    // A finished run no longer changes, except that a live batch sends its story only once it is asked for.
    if (run.verdict && this.detailed !== Boolean(run.story)) {
      this.detailed = Boolean(run.story);
      fill(this.details, details(run));
    }
    this.showMoment();
  }

  // showDebrief gives the first screen to the debrief, and moves the story to the second.
  showDebrief(runbook, done) {
    if (!this.debrief.isConnected) {
      this.story.replaceWith(this.debrief);
      this.stage.after(el('div.stage.second', null, this.story));
      this.chosen = null;
    }
    update(this.debrief, debrief(this.run, runbook, done));
  }

  showMoment() {
    const run = this.run, story = run.story;
    const past = this.chosen != null, at = this.chosen ?? story?.until;
    update(this.banner, banner(run, at, past, this.earlier));
    this.story.hidden = !story;
    this.stage.classList.toggle('short', !story && !run.drill);
    if (!story) return;
    this.scrubber.show(story, at);
    this.board.show(run, at, past);
  }
}
