// Filters the index as one types, and keeps the search in its address. `operators` gives each operator's aliases.
"use strict";

const box = document.getElementById("search");
const cards = [...document.querySelectorAll(".card")];
const pageOf = (name) => new URL(`operators/${name}.html`, box.form.action).href;

// As name_key in Python: nn.LeakyReLU and leaky_relu have the same key.
const keyOf = (name) => name.split(".").pop().toLowerCase().replace(/[\s_]/g, "");

const names = Object.entries(operators).flatMap(([name, aliases]) => [
  ...Object.entries(aliases).map(([alias, note]) => ({ name, alias, note, key: keyOf(alias) })),
  { name, key: keyOf(name) },
]);

// The operators of this name or alias, or else the forward operator of a generated gradient operator.
function called(key) {
  const found = names.filter((each) => each.key === key);
  if (!found.length && key.endsWith("gradient")) return called(key.slice(0, -"gradient".length));
  return found.sort((a, b) => (keyOf(b.name) === key) - (keyOf(a.name) === key));
}

function editDistance(a, b) {
  let row = [...Array(b.length + 1).keys()];
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (a[i] !== b[j])));
    row = next;
  }
  return row[b.length];
}

function near(key) {
  const scored = names.map((each) => ({ name: each.name, distance: editDistance(key.slice(0, 100), each.key) }));
  const close = scored.filter((each) => each.distance <= Math.max(2, key.length / 3) && each.distance < key.length);
  return [...new Set(close.sort((a, b) => a.distance - b.distance).map((each) => each.name))].slice(0, 3);
}

function link(name) {
  return Object.assign(document.createElement("a"), { href: pageOf(name), textContent: name });
}

function advice(key, exact, count) {
  if (!count) {
    const links = near(key).flatMap((name) => [" or ", link(name)]);
    return links.length ? ["Did you mean ", ...links.slice(1), "?"] : [];
  }
  const [best] = exact;
  if (best?.alias) return [`${best.alias} is `, link(best.name), ` here. ${best.note.replaceAll("`", "")}`];
  return best && best.key !== key ? ["This gradient operator is generated from ", link(best.name), "."] : [];
}

function filter() {
  const text = box.value.trim();
  const [key, words] = [keyOf(text), text.toLowerCase().split(/\s+/).filter(Boolean)];
  const exact = called(key);
  const isForeign = exact.length > 0 && keyOf(exact[0].name) !== key;
  for (const card of cards) {
    const mentions = (word) => card.dataset.text.includes(word) || keyOf(card.dataset.name).includes(keyOf(word) || " ");
    card.hidden = !exact.some((each) => each.name === card.dataset.name) && (isForeign || !words.every(mentions));
  }
  for (const group of document.querySelectorAll(".index section, .cards")) {
    group.hidden = !group.querySelector(".card:not([hidden])");
  }
  const count = cards.filter((card) => !card.hidden).length;
  const among = text ? `${count} of ` : "";
  document.getElementById("count").textContent = count
    ? `${among}${cards.length} operators`
    : `No operator mentions "${text}".`;
  document.getElementById("advice").replaceChildren(...advice(key, exact, count));
  document.querySelector(".shortcuts").hidden = Boolean(text);
}

function restore() {
  box.value = new URLSearchParams(location.search).get("q") ?? "";
  filter();
  if (box.value) box.focus();
}

// On an operator's page, a search that names no operator goes on to the index.
box.form.addEventListener("submit", (event) => {
  const key = keyOf(box.value);
  const shown = cards.filter((card) => key && !card.hidden).map((card) => card.dataset.name);
  const best = called(key)[0]?.name ?? shown.find((name) => keyOf(name).includes(key)) ?? shown[0];
  if (best || cards.length) event.preventDefault();
  if (best) location.href = pageOf(best);
});

if (cards.length) {
  box.addEventListener("input", () => {
    filter();
    history.replaceState(null, "", location.pathname + (box.value ? `?${new URLSearchParams({ q: box.value })}` : ""));
  });
  window.addEventListener("pageshow", restore);
  restore();
}

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== box) {
    event.preventDefault();
    box.select();
  }
});
