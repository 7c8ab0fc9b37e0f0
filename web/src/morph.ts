// Brings what is on the page in line with a fresh rendering. Elements that are still wanted stay
// themselves, and so keep their focus, scrolling, selected text and open menus.
//
// An element that a view holds on to needs an id of its own, and must not be put into a fresh one.

const HANDLERS = ["onclick", "onkeydown", "onchange"] as const;

const idOf = (node: Node): string => (node instanceof Element ? node.id : "");

function update(old: Node, fresh: Node): void {
  if (!(old instanceof HTMLElement && fresh instanceof HTMLElement)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  Object.assign(old, Object.fromEntries(HANDLERS.map((name) => [name, fresh[name]])));
  const choice = fresh instanceof HTMLSelectElement ? fresh.value : "";
  morph(old, [...fresh.childNodes]);
  if (old instanceof HTMLSelectElement && old.value !== choice) old.value = choice;
}

export function morph(parent: HTMLElement, wanted: Node[]): void {
  const ids = new Set(wanted.map(idOf));
  const byId = new Map<string, Node>();
  for (const child of [...parent.children]) {
    if (child.id !== "" && !ids.has(child.id)) child.remove();
    else byId.set(child.id, child);
  }
  let at = parent.firstChild;
  const dropAt = (): void => {
    const dropped = at!;
    at = dropped.nextSibling;
    dropped.remove();
  };
  for (const fresh of wanted) {
    const old = idOf(fresh) ? byId.get(idOf(fresh)) : at;
    const isKept = old?.nodeName === fresh.nodeName && idOf(old) === idOf(fresh);
    const node = isKept ? old : fresh;
    if (node !== fresh) update(node, fresh);
    // To move an element would reset it.
    while (isKept && at && at !== node && !idOf(at)) dropAt();
    if (at === node) at = at.nextSibling;
    else parent.insertBefore(node, at);
  }
  while (at) dropAt();
}
