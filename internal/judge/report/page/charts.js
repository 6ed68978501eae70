// A canvas cannot read light-dark(), so colours are resolved through an element.
function colour(name) {
  const probe = document.body.appendChild(el('span', {style: `color: var(--${name})`}));
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}

// A gauge that has not answered for this many seconds has no value.
const STALE_AFTER = 3;

// landmarks are the moments that every chart marks. A control has a change, and no fault.
function landmarks(story) {
  const first = kind => marksOf(story, kind)[0]?.at;
  const all = [
    {label: 'fault', at: first('fault')},
    {label: 'change', at: first('change')},
    {label: 'alert', at: first('alert')},
    {label: 'fix', at: phaseStart(story, 'remediate')},
    {label: 'hold', at: phaseStart(story, 'hold')},
    {label: 'churn', at: phaseStart(story, 'churn')},
  ];
  return all.filter(landmark => landmark.at != null).sort((a, b) => a.at - b.at);
}

// spread centres each label on its place, and then moves labels apart until none overlaps another or the edges.
function spread(labels, places, width, gap) {
  const widths = labels.map(label => label.offsetWidth);
  const lefts = [];
  let free = 0;
  places.forEach((place, i) => {
    lefts[i] = Math.max(place - widths[i] / 2, free);
    free = lefts[i] + widths[i] + gap;
  });
  let edge = width;
  for (let i = labels.length - 1; i >= 0; i--) {
    const left = Math.min(lefts[i], edge - widths[i]);
    labels[i].style.left = left + 'px';
    edge = left - gap;
  }
}

class Chart {
  constructor(name) {
    this.value = el('b');
    this.labels = el('div.landmarks', {'aria-hidden': 'true'});
    this.canvas = el('div.canvas', {role: 'img'});
    this.node = el('figure.chart', null, el('figcaption', null, el('span', null, name), this.value), this.labels, this.canvas);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  show(series, story, at) {
    Object.assign(this, {series, story, at});
    const index = series.at.findLastIndex(time => time <= at);
    const known = index >= 0 && at - series.at.at(-1) < STALE_AFTER;
    const value = series.values[index];
    update(this.value, known ? (value < 10 ? value : Math.round(value)) : '–');
    this.canvas.setAttribute('aria-label', printable(`${series.name}: at most ${Math.round(Math.max(0, ...series.values))}`));
    this.draw();
  }

  draw() {
    const {clientWidth: width, clientHeight: height} = this.canvas;
    if (!this.series || !width || !height) return;
    const look = [width, height, colour('ink')].join();
    if (look !== this.look) {
      this.look = look;
      this.plot?.destroy();
      this.plot = this.create(width, height);
    }
    // The last value holds until it is stale, so that the last step is drawn too.
    const {at, values} = this.series;
    const held = Math.min(this.story.until, at.at(-1) + STALE_AFTER);
    this.plot.setData(held > at.at(-1) ? [[...at, held], [...values, values.at(-1)]] : [at, values]);
  }

  // timeRange is the same for every chart of a run, and begins with the first reading of any.
  timeRange() {
    const firstReadings = [...this.story.series ?? [], this.series].flatMap(series => series.at.slice(0, 1));
    return [Math.max(Math.floor(Math.min(this.story.until, ...firstReadings) - .2), 0), this.story.until];
  }

  create(width, height) {
    const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
    const [accent, soft, line] = ['accent', 'soft', 'line'].map(colour);
    const axis = {stroke: soft, font: `${.75 * rem}px ${getComputedStyle(document.body).fontFamily}`, ticks: {show: false}, gap: .2 * rem};
    const timeLabel = time => this.story.until < 100 ? time + ' s' : minutes(time);
    const wholeSteps = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
    const compact = new Intl.NumberFormat('en', {notation: 'compact'});
    return new uPlot({
      width, height, padding: [.45 * rem, rem, 0, 0], legend: {show: false}, cursor: {show: false},
      scales: {
        x: {time: false, range: () => this.timeRange()},
        y: {range: (_plot, _least, most) => [0, Math.max(most ?? 0, 1) * 1.05]},
      },
      axes: [
        {...axis, size: 1.3 * rem, gap: .35 * rem, space: 4 * rem, grid: {show: false}, values: (_, ticks) => ticks.map(timeLabel)},
        {
          ...axis, size: 2.4 * rem, space: Math.max(rem, height / 5), grid: {stroke: line, width: 1},
          incrs: wholeSteps, values: (_, ticks) => ticks.map(compact.format),
        },
      ],
      series: [{}, {
        stroke: accent, fill: accent.replace('rgb', 'rgba').replace(')', ', .16)'), width: .14 * rem,
        points: {show: false}, paths: uPlot.paths.stepped({align: 1}),
      }],
      hooks: {draw: [plot => this.annotate(plot, rem)]},
    }, [[], []], this.canvas);
  }

  // annotate draws a line at each landmark, and one at the moment that is shown.
  annotate(plot, rem) {
    const rule = (at, stroke, thickness, dashes) => {
      const x = Math.round(plot.valToPos(at, 'x', true)), {top, height} = plot.bbox, context = plot.ctx;
      context.save();
      Object.assign(context, {strokeStyle: stroke, lineWidth: thickness * devicePixelRatio});
      context.setLineDash(dashes);
      context.beginPath();
      context.moveTo(x, 0);
      context.lineTo(x, top + height);
      context.stroke();
      context.restore();
    };
    const shown = landmarks(this.story);
    shown.forEach(landmark => rule(landmark.at, colour('soft'), 1, [4, 4]));
    if (this.at < this.story.until) rule(this.at, colour('ink'), 2, []);
    fill(this.labels, shown.map(landmark => el('span', null, landmark.label)));
    const places = shown.map(landmark => plot.valToPos(landmark.at, 'x', true) / devicePixelRatio);
    spread([...this.labels.children], places, plot.width, .4 * rem);
  }
}
