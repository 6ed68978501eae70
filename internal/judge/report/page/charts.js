// A canvas cannot read light-dark(), so colours are resolved through an element.
function colour(name) {
  const probe = document.body.appendChild(el('span', {style: `color: var(--${name})`}));
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}

const LANDMARKS = {inject: 'fault', remediate: 'fix', hold: 'hold'};

class Chart {
  constructor(name) {
    this.value = el('b');
    this.canvas = el('div', {role: 'img'});
    this.node = el('figure.chart', null, el('figcaption', null, el('span', null, name), this.value), this.canvas);
  }

  show(series, story, at) {
    Object.assign(this, {story, at});
    const before = series.at.findLastIndex(t => t <= at);
    update(this.value, before < 0 ? '–' : Math.round(series.values[before]));
    this.canvas.setAttribute('aria-label', printable(`${series.name}: at most ${Math.round(Math.max(0, ...series.values))}`));
    const look = [this.canvas.clientWidth, colour('ink')].join();
    if (look !== this.look) {
      this.look = look;
      this.plot?.destroy();
      this.plot = this.create();
    }
    this.plot.setData([series.at, series.values]);
  }

  create() {
    const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
    const [accent, soft, line] = ['accent', 'soft', 'line'].map(colour);
    const axis = {stroke: soft, font: `${.75 * rem}px ${getComputedStyle(document.body).fontFamily}`, ticks: {show: false}, gap: .2 * rem};
    const rule = (u, at, stroke, label) => {
      const x = Math.round(u.valToPos(at, 'x', true)), {top, height} = u.bbox, c = u.ctx;
      c.save();
      Object.assign(c, {strokeStyle: stroke, fillStyle: stroke, lineWidth: (label ? 1 : 2) * devicePixelRatio, textAlign: 'center', textBaseline: 'bottom'});
      c.setLineDash(label ? [4, 4] : []);
      c.beginPath();
      c.moveTo(x, top);
      c.lineTo(x, top + height);
      c.stroke();
      if (label) c.fillText(label, x, top - 2);
      c.restore();
    };
    const draw = u => {
      for (const mark of this.story.marks ?? []) {
        if (mark.kind === 'phase' && LANDMARKS[mark.text]) rule(u, mark.at, soft, LANDMARKS[mark.text]);
      }
      if (this.at < this.story.until) rule(u, this.at, colour('ink'));
    };
    return new uPlot({
      width: this.canvas.clientWidth, height: 7.4 * rem, padding: [1.1 * rem, rem, 0, 0], legend: {show: false}, cursor: {show: false},
      scales: {x: {time: false, range: () => [Math.floor(Math.min(this.story.until, ...this.story.series.flatMap(s => s.at.slice(0, 1))) - .2), this.story.until]}, y: {range: (_, __, most) => [0, Math.max(most ?? 0, 1) * 1.08]}},
      axes: [
        {...axis, size: 1.3 * rem, space: 4 * rem, grid: {show: false}, values: (_, ticks) => ticks.map(t => this.story.until < 100 ? t + ' s' : clock(t).replace('.0 s', ' s'))},
        {...axis, size: 2.6 * rem, space: 1.4 * rem, grid: {stroke: line, width: 1}, incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 1e5]},
      ],
      series: [{}, {stroke: accent, fill: accent.replace('rgb', 'rgba').replace(')', ', .16)'), width: .14 * rem, points: {show: false}, paths: uPlot.paths.stepped({align: 1})}],
      hooks: {draw: [draw]},
    }, [[], []], this.canvas);
  }
}
