// Filters the index as one types. On an operator's page, the form leads to the index with ?q=.
"use strict";

const box = document.getElementById("search");
const cards = [...document.querySelectorAll(".card")];

function matches(card, word) {
  return card.dataset.text.includes(word) || card.dataset.name.includes(word.replaceAll("_", ""));
}

function filter() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const card of cards) card.hidden = !words.every((word) => matches(card, word));
  for (const group of document.querySelectorAll(".index section, .cards")) {
    group.hidden = !group.querySelector(".card:not([hidden])");
  }
  const count = cards.filter((card) => !card.hidden).length;
  const among = words.length ? `${count} of ` : "";
  document.getElementById("count").textContent = count
    ? `${among}${cards.length} operators`
    : `No operator mentions "${box.value.trim()}".`;
  document.querySelector(".shortcuts").hidden = words.length > 0;
}

function openBest(event) {
  event.preventDefault();
  const name = box.value.toLowerCase().replace(/[\s_]/g, "");
  const shown = cards.filter((card) => !card.hidden);
  const best = shown.find((card) => card.dataset.name === name) ?? shown.find((card) => card.dataset.name.includes(name));
  if (name) (best ?? shown[0])?.click();
}

if (cards.length) {
  box.value = new URLSearchParams(location.search).get("q") ?? box.value;
  box.addEventListener("input", filter);
  box.form.addEventListener("submit", openBest);
  window.addEventListener("pageshow", filter); // Going back restores the box after this script has run.
  filter();
}

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== box) {
    event.preventDefault();
    box.select();
  }
});
