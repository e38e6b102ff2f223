// Filters, whose state is kept in the address so that it can be linked to.
for (const form of document.querySelectorAll(".filters")) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const controls = [...form.querySelectorAll("input, select")];
  const given = new URLSearchParams(location.search);
  for (const control of controls) {
    if (control.type === "checkbox") control.checked = given.has(control.name);
    else control.value = given.get(control.name) ?? "";
  }

  const apply = () => {
    const chosen = [...new FormData(form)].filter(([, value]) => value);
    const { q = "", older, ...exact } = Object.fromEntries(chosen);
    const words = q.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      row.hidden =
        ("older" in row.dataset && !older) ||
        !words.every((word) => text.includes(word)) ||
        Object.entries(exact).some(([name, value]) => !row.dataset[name].split(" ").includes(value));
    }
    form.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
    return new URLSearchParams(chosen).toString();
  };
  form.addEventListener("input", () => history.replaceState(null, "", `?${apply()}${location.hash}`));
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
  apply();
}

// A link to a cell opens the clause that it is in.
function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView();
}
addEventListener("hashchange", reveal);
reveal();

for (const button of document.querySelectorAll("[data-copy]")) {
  const source = document.getElementById(button.dataset.copy);
  button.hidden = false;
  button.addEventListener("click", async () => {
    source.select();
    const copied = await navigator.clipboard?.writeText(source.value).then(() => true, () => false);
    button.nextElementSibling.textContent = copied ? "Copied." : "It is selected, for you to copy.";
  });
}
