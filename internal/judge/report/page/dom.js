// Every string reaches the page through el, as a text node, with its control characters made visible.
function printable(text) {
  const escape = character => '\\u' + character.codePointAt(0).toString(16).padStart(4, '0');
  return String(text).replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, escape);
}

// el makes an element. Its name can carry classes, as in 'li.part.down'. Attributes and children that are false or null are left out.
function el(name, attributes, ...children) {
  const [tag, ...classes] = name.split('.');
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(' ');
  for (const [key, value] of Object.entries(attributes || {})) {
    if (key.startsWith('on')) {
      node[key] = value;
    } else if (value !== false && value != null) {
      node.setAttribute(key, printable(value));
    }
  }
  return fill(node, ...children);
}

function fill(node, ...children) {
  const present = children.flat(Infinity).filter(child => child || child === 0);
  node.replaceChildren(...present.map(child => child instanceof Node ? child : printable(child)));
  return node;
}

// update leaves a node alone if nothing in it has changed, which keeps a reader's place, focus and selection.
function update(node, ...children) {
  const next = fill(node.cloneNode(false), ...children);
  if (next.isEqualNode(node)) return false;
  node.replaceChildren(...next.childNodes);
  return true;
}

const ICONS = {ok: '✓', pass: '✓', degraded: '▲', inconclusive: '▲', down: '✕', fail: '✕', unknown: '?', running: '…'};

// icon gives each state a sign as well as a colour, and a word for screen readers.
function icon(state, word) {
  return [el('span.icon', {'aria-hidden': 'true'}, ICONS[state]), word && el('span.hidden', null, word + ':')];
}

function panel(name, title, ...children) {
  return el('section.panel.' + name, null, el('h2', null, title), children);
}

function clock(seconds) {
  if (seconds == null) return '–';
  return seconds < 100 ? seconds.toFixed(1) + ' s' : minutes(seconds);
}

const minutes = seconds => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, '0')}`;

const count = (n, noun) => `${n} ${noun}${n === 1 ? '' : 's'}`;

// copyable is a command with a button that copies it exactly.
function copyable(command) {
  const code = el('pre', null, command);
  const button = el('button', {onclick: copy}, 'Copy');
  async function copy() {
    try {
      await navigator.clipboard.writeText(command);
      fill(button, 'Copied');
    } catch {
      // A page that a CI server serves over plain HTTP has no clipboard.
      getSelection().selectAllChildren(code);
      fill(button, 'Selected: press Ctrl-C');
    }
    setTimeout(() => fill(button, 'Copy'), 3000);
  }
  return el('div.copyable', null, code, button);
}
