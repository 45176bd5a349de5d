// Filters the index as one types, and keeps the search in its address. `operators` gives each operator's aliases.
"use strict";

const box = document.getElementById("search");
const cards = [...document.querySelectorAll(".card")];
const pageOf = (name) => new URL(`operators/${name}.html`, box.form.action).href;

// As in helptext/names.py: nn.LeakyReLU() and leaky_relu have the same key.
const typedName = (text) => text.split("(")[0].trim();
const lastPart = (text) => typedName(text).split(".").pop().toLowerCase();
const keyOf = (text) => lastPart(text).replace(/[\s_]/g, "");

const names = Object.entries(operators).flatMap(([name, aliases]) => [
  ...Object.entries(aliases).map(([alias, note]) => ({ name, alias, note, key: keyOf(alias) })),
  { name, key: keyOf(name) },
]);

// The operators of this name or alias, the best first, or else the forward operator of a generated gradient operator.
function called(text, key = keyOf(text)) {
  const found = names.filter((each) => each.key === key);
  if (!found.length && key.endsWith("gradient")) return called(text, key.slice(0, -"gradient".length));
  const isTyped = (each) => each.alias === typedName(text);
  const merit = (each) => 2 * (isTyped(each) && each.alias.includes(".")) + (keyOf(each.name) === key);
  const operatorsOf = [...new Set(found.map((each) => each.name))].map((name) => {
    const own = found.filter((each) => each.name === name);
    return own.find(isTyped) ?? own[0];
  });
  return operatorsOf.sort((a, b) => merit(b) - merit(a));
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
    return links.length ? [["Did you mean ", ...links.slice(1), "?"]] : [];
  }
  if (exact.length && exact[0].key !== key) return [["This gradient operator is generated from ", link(exact[0].name), "."]];
  const remark = (each) => [`${each.alias} is `, link(each.name), ` here. ${each.note.replaceAll("`", "")}`];
  const isFirst = (each) => each === exact.find((other) => other.alias === each.alias && other.note === each.note);
  return exact.filter((each) => each.alias && isFirst(each)).map(remark);
}

function paragraph(parts) {
  const made = document.createElement("p");
  made.append(...parts);
  return made;
}

// Copies of the exact matches go on top. The others stay in their families.
function filter() {
  const text = box.value.trim();
  const [key, exact] = [keyOf(text), called(text)];
  const spellings = [text.toLowerCase(), ...(exact.length ? [lastPart(text)] : [])];
  const best = exact.map((each) => cards.find((card) => card.dataset.name === each.name));
  for (const card of cards) {
    const mentions = (word) => card.dataset.text.includes(word) || keyOf(card.dataset.name).includes(keyOf(word) || " ");
    card.hidden = best.includes(card) || !spellings.some((each) => each.split(/\s+/).every(mentions));
  }
  const copies = best.map((card) => Object.assign(card.cloneNode(true), { hidden: false }));
  document.querySelector("#best .cards").replaceChildren(...copies);
  for (const group of document.querySelectorAll(".index section, .cards")) {
    group.hidden = !group.querySelector(".card:not([hidden])");
  }
  const count = best.length + cards.filter((card) => !card.hidden).length;
  const among = text ? `${count} of ` : "";
  document.getElementById("count").textContent = count
    ? `${among}${cards.length} operators`
    : `No operator mentions "${text}".`;
  document.getElementById("advice").replaceChildren(...advice(key, exact, count).map(paragraph));
  document.querySelector(".shortcuts").hidden = Boolean(text);
}

function restore() {
  box.value = new URLSearchParams(location.search).get("q") ?? "";
  filter();
  if (box.value) box.focus({ preventScroll: true });
}

// On an operator's page, a search that names no operator goes on to the index.
box.form.addEventListener("submit", (event) => {
  const key = keyOf(box.value);
  const shown = cards.filter((card) => key && !card.hidden).map((card) => card.dataset.name);
  const best = called(box.value)[0]?.name ?? shown.find((name) => keyOf(name).includes(key)) ?? shown[0];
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
