// Every string reaches the page through el, as a text node, with its control characters made visible.
const printable = s => String(s).replace(/[\n\t]/g, ' ').replace(/[\p{Cc}\p{Cf}]/gu, c => '\\u' + c.codePointAt(0).toString(16).padStart(4, '0'));

function el(name, attributes, ...children) {
  const [tag, ...classes] = name.split('.');
  const node = document.createElement(tag);
  node.className = classes.join(' ');
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith('on')) node[key] = value; else node.setAttribute(key, value);
  }
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(c => c || c === 0).map(c => c instanceof Node ? c : printable(c)));
  return node;
}

// update leaves a node alone if nothing in it has changed, which keeps a reader's place and selection.
function update(node, ...children) {
  const next = fill(node.cloneNode(false), ...children);
  if (next.isEqualNode(node)) return false;
  node.replaceChildren(...next.childNodes);
  return true;
}

const ICONS = {ok: '✓', pass: '✓', degraded: '▲', inconclusive: '▲', down: '✕', fail: '✕', unknown: '?', running: '…'};

const icon = (state, word) => [el('span.icon', {'aria-hidden': true}, ICONS[state]), word && el('span.hidden', null, word + ':')];

function clock(seconds) {
  if (seconds == null) return '–';
  return seconds < 100 ? seconds.toFixed(1) + ' s' : `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, '0')}`;
}

function verdict(run) {
  const state = run.verdict || 'running';
  return el('span.verdict.' + state, null, icon(state), ' ', run.verdict ? `${run.verdict}: ${run.reason}` : 'running', run.retried && ', run again');
}
