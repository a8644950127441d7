// Search, filter, sort and step through the worklist. The reader's place is kept in the address,
// as #study-12&filter=flagged, so it outlasts a reload, the Back button and a change of page.
"use strict";
{
  const ROWS_AT_ONCE = 200; // laying out thousands of rows would take a noticeable time
  const find = (selector) => document.querySelector(selector);
  const [search, filter, list, dialog] = ["#search", "#filter", "aside .scroll", "dialog"].map(find);
  const body = find(".worklist tbody");
  const headings = [...find(".worklist thead tr").cells];
  const names = new Intl.Collator(undefined, { numeric: true });
  const rows = [...body.rows].map((element) => ({
    element,
    rank: element.dataset.rank,
    is: element.dataset.is.split(" "),
    words: element.dataset.words.toLowerCase(),
    name: element.cells[1].firstChild.textContent,
  }));
  const byRank = new Map(rows.map((row) => [row.rank, row]));
  let [column, descending, sorted, shown, current] = [0, false, rows, rows, undefined];
  let [from, to] = [0, 0]; // the part of `shown` that is laid out

  const pageOf = (row) => row.element.querySelector("a")?.getAttribute("href").split("#")[0];

  function address(row) {
    const settings = new URLSearchParams();
    if (search.value) settings.set("search", search.value);
    if (filter.value !== "all") settings.set("filter", filter.value);
    if (column || descending) settings.set(descending ? "down" : "up", column);
    return [`#study-${row.rank}`, `${settings}`].filter(Boolean).join("&");
  }

  function sortBy(newColumn, down) {
    const same = newColumn === column && down === descending;
    [column, descending] = [newColumn, down];
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[column].setAttribute("aria-sort", down ? "descending" : "ascending");
    if (same) return;
    const sign = down ? -1 : 1;
    const value = new Map(rows.map((row) => [row, +row.element.cells[column].dataset.value]));
    const byName = (a, b) => sign * names.compare(a.name, b.name);
    const byValue = (a, b) =>
      isNaN(value.get(a)) - isNaN(value.get(b)) || sign * (value.get(a) - value.get(b)) || 0;
    sorted = [...rows].sort(column === 1 ? byName : byValue);
    body.replaceChildren(...sorted.map((row) => row.element));
  }

  function narrow() {
    const words = search.value.toLowerCase().split(/\s+/);
    const fits = (row) => row.is.includes(filter.value) && words.every((w) => row.words.includes(w));
    shown = sorted.filter((row) => {
      row.element.toggleAttribute("hidden", !fits(row));
      return !row.element.hidden;
    });
    find("#count").textContent = `Showing ${counted(shown.length, rows.length)}.`;
    list.scrollTop = 0;
    layOut(0, ROWS_AT_ONCE);
    markPlace();
  }

  function layOut(first, end) {
    [from, to] = [Math.max(first, 0), end];
    shown.forEach((row, at) => row.element.classList.toggle("distant", at < from || at >= to));
  }

  function counted(part, whole) {
    return `${part.toLocaleString("en")} of ${whole.toLocaleString("en")}`;
  }

  // From a study that the filter hides, the next is the first that it shows.
  const neighbour = (step) => shown[shown.indexOf(current) + step];

  function markPlace() {
    const at = shown.indexOf(current);
    find("#place").textContent = at < 0 ? "Not in this list" : counted(at + 1, shown.length);
    find("#previous").disabled = !neighbour(-1);
    find("#next").disabled = !neighbour(1);
    if (at < 0) return;
    if (at < from || at >= to) layOut(at - ROWS_AT_ONCE / 2, at + ROWS_AT_ONCE / 2);
    const { offsetTop, offsetHeight } = current.element;
    const lowest = offsetTop + 2 * offsetHeight - list.clientHeight;
    list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), offsetTop - 2 * offsetHeight);
  }

  function showStudy() {
    find(".study.current")?.classList.remove("current");
    find("#no-pictures h3").textContent = `${current.rank} ${current.name}`;
    find(pageOf(current) === "" ? `#study-${current.rank}` : "#no-pictures")?.classList.add("current");
  }

  function select(row) {
    current?.element.removeAttribute("aria-current");
    current = row;
    row.element.setAttribute("aria-current", "true");
    dialog.close();
    showStudy();
  }

  function open(row) {
    if (!row) return;
    if (pageOf(row)) return location.assign(pageOf(row) + address(row));
    select(row);
    markPlace();
    history.pushState(null, "", address(row));
    find(".station > section").scrollIntoView();
  }

  function restore() {
    const [, rank, rest] = location.hash.match(/^#study-(\d+)&?(.*)/) ?? [];
    if (current && !rank && location.hash) return; // a link to another part of the page
    const settings = new URLSearchParams(rest);
    search.value = settings.get("search") ?? "";
    filter.value = settings.get("filter");
    filter.value ||= "all";
    const asked = Number(settings.get("down") ?? settings.get("up"));
    sortBy(headings[asked] ? asked : 0, settings.has("down"));
    const row = byRank.get(rank) ?? rows.find((one) => pageOf(one) === "");
    if (pageOf(row)) return location.replace(pageOf(row) + address(row));
    select(row);
    narrow();
    if (rank) find(".station > section").scrollIntoView();
  }

  function changed() {
    narrow();
    history.replaceState(null, "", address(current));
  }

  function enlarge(target) {
    const number = target.closest(".study [data-mark]")?.dataset.mark;
    const mark = number && find(`.current .mark[data-mark="${number}"]:has(.close-up)`);
    if (!mark) return;
    dialog.lastChild.replaceChildren(mark.cloneNode(true));
    dialog.showModal();
  }

  headings.forEach((heading, at) =>
    heading.addEventListener("click", () => {
      sortBy(at, at === column ? !descending : at > 1);
      changed();
      layOut(0, ROWS_AT_ONCE);
      list.scrollTop = 0;
    }),
  );
  search.addEventListener("input", changed);
  filter.addEventListener("change", () => {
    changed();
    if (!shown.includes(current)) open(shown[0]);
  });
  body.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    open(byRank.get(event.target.closest("tr")?.dataset.rank));
  });
  list.addEventListener("scroll", () => {
    const nearEnd = list.scrollTop + 2 * list.clientHeight > list.scrollHeight;
    if (nearEnd && to < shown.length) layOut(from, to + ROWS_AT_ONCE);
    if (from && list.scrollTop < list.clientHeight) {
      const below = list.scrollHeight - list.scrollTop;
      layOut(from - ROWS_AT_ONCE, to);
      list.scrollTop = list.scrollHeight - below;
    }
  });
  find("#previous").addEventListener("click", () => open(neighbour(-1)));
  find("#next").addEventListener("click", () => open(neighbour(1)));
  find(".station > section").addEventListener("click", (event) => enlarge(event.target));
  dialog.addEventListener("click", () => dialog.close());
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target === search) {
      if (event.key !== "Enter") return;
      search.blur();
      return open(shown[0]);
    }
    const action = {
      ArrowRight: () => open(neighbour(1)),
      ArrowLeft: () => open(neighbour(-1)),
      h: () => find(".hide").click(),
      "/": () => search.select(),
      Enter: event.target.matches(".study .mark") && (() => enlarge(event.target)),
    }[event.key === "H" ? "h" : event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
  addEventListener("popstate", restore);
  addEventListener("beforeprint", () => {
    for (const study of document.querySelectorAll("[id^=study-]")) {
      study.classList.toggle("filtered", byRank.get(study.id.split("-")[1]).element.hidden);
    }
  });

  // The studies follow this script in the file, so the current one may not be there yet.
  new MutationObserver(() => find(".study.current") || showStudy()).observe(
    find(".station > section"),
    { childList: true },
  );
  document.body.classList.add("scripted");
  restore();
}
