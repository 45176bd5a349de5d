// Added to copies of the site's pages. It uses each as a reader would, and reports to the page that frames it.
window.addEventListener("error", (event) => (window.failure = event.message));
window.addEventListener("load", () => {
  const shown = () => [...document.querySelectorAll(".card")].filter((card) => card.offsetWidth).map((card) => card.dataset.name);
  const height = (selector) => document.querySelector(selector)?.getBoundingClientRect().height ?? 0;
  const report = {
    spills: document.documentElement.scrollWidth > innerWidth,
    injected: Boolean(window.injected || document.querySelector("#injected, img, iframe")),
    lead: document.querySelector(".lead")?.innerText,
    fraction: height("mfrac") / height("mfrac > :first-child"),
    curve: height(".function path"),
    atFirst: shown(),
    searches: {},
  };
  const input = document.getElementById("search");
  document.addEventListener("click", (event) => {
    event.preventDefault();
    report.opened = event.target.getAttribute("href");
  });
  for (const words of report.atFirst.length ? ["LEAKY_relu", "relu learned", "<qqq>", "", "relu"] : []) {
    input.value = words;
    input.dispatchEvent(new Event("input"));
    report.searches[words] = [shown(), document.getElementById("count").innerText];
  }
  if (report.atFirst.length) input.form.requestSubmit();
  parent.postMessage([window.name, { ...report, failure: window.failure ?? null }], "*");
});
