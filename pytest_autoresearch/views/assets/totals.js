// The whole session by benchmark, each with a small chart of its own, so that one that drifts shows.

const SHOWN_BENCHMARKS = 100;

function drawTotals({ total, cost_usd: cost, cost_per_keep_usd: each }, segment) {
  const rows = Object.entries(total?.benchmarks ?? {});
  byId("totals").hidden = !rows.length;
  if (!rows.length) return;
  const numbers = rows.flatMap(([, row]) => [row.steps[0][0], row.steps.at(-1)[0]]);
  const span = [numbers.reduce((a, b) => Math.min(a, b)), numbers.reduce((a, b) => Math.max(a, b))];
  const size = ([, row]) => Math.abs(Math.log(row.ratio ?? 1));
  const shown = rows.sort((one, other) => size(other) - size(one)).slice(0, SHOWN_BENCHMARKS);
  const without = total.without.length ? `, without the reverted run ${total.without.join(", ")}` : "";
  const commits = `${total.base.slice(0, 7)} to ${total.candidate.slice(0, 7)}${without}`;
  fill(byId("totals-title"), "Total", el("small", ` ${total.ratio ? `${percent(total.ratio - 1)} from ` : ""}${commits}`));
  fill(
    byId("by-benchmark").tBodies[0],
    shown.map(([name, row]) => {
      const change = describeChange(row, segment);
      return el(
        "tr",
        el("td", el("span.clamped", name)),
        el("td", stepChart(`${name} over ${plural(row.steps.length, "keep")}`, row.base, row.steps, span)),
        el("td.number", quantity(row.base, total.unit)),
        el("td.number", quantity(row.candidate, total.unit)),
        el(`td.number.${change.tone}`, change.text),
        el("td.quiet", change.interval),
      );
    }),
  );
  const facts = [
    shown.length < rows.length && `The ${shown.length} of ${rows.length} that changed most.`,
    total.checked && `For each keep. ${total.checked}`,
    total.machine && `Measured on ${total.machine}.`,
    cost !== null && `The agents cost ${cost.toFixed(2)} USD${each === null ? "" : `, ${each.toFixed(2)} a keep`}.`,
  ];
  fill(byId("totals-facts"), facts.filter(Boolean).join(" "));
}
