// The whole session by benchmark, each with a small chart of its own, so that one that drifts shows.

const SHOWN_BENCHMARKS = 100;

function smallChart(name, row, span) {
  const values = [row.base, ...row.steps.map(([, value]) => value)];
  // A range of at least a tenth keeps noise from looking like a trend.
  const middle = (Math.min(...values) + Math.max(...values)) / 2;
  const reach = Math.max(Math.max(...values) - middle, Math.abs(middle) / 20) || 1;
  const end = span[1] + ((span[1] - span[0]) / 10 || 1);
  return drawChart(el("div.chart"), {
    label: `${name} over ${plural(row.steps.length, "keep")}`,
    size: [160, 32],
    span: [span[0], end],
    range: [middle - reach, middle + reach],
    baseline: row.base,
    line: staircase(row.steps, end),
  });
}

function drawTotals({ total, cost_usd: cost, cost_per_keep_usd: each }, segment) {
  const rows = total?.segments.includes(segment.segment) ? Object.entries(total.benchmarks) : [];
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
        el("td", name),
        el("td", smallChart(name, row, span)),
        el("td.number", quantity(row.base, total.unit)),
        el("td.number", quantity(row.candidate, total.unit, row.is_derived)),
        el(`td.number.${change.tone}`, change.text),
        el("td.quiet", change.interval),
      );
    }),
  );
  const facts = [
    shown.length < rows.length && `The ${shown.length} of ${rows.length} that changed most.`,
    rows.some(([, row]) => row.is_derived) && "Each change is the product of the paired measurements in between.",
    total.checked && `For each keep. ${total.checked}`,
    total.machine && `Measured on ${total.machine}.`,
    cost !== null && `The agents cost ${cost.toFixed(2)} USD${each === null ? "" : `, ${each.toFixed(2)} a keep`}.`,
  ];
  fill(byId("totals-facts"), withCode(facts.filter(Boolean).join(" ")));
}
