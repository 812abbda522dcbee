// One value over time. A step is [where it ends, the value after it, where it begins, its title].

function stepChart(label, base, steps, [first, last], width = 160, height = 32) {
  const values = [base, ...steps.map(([, value]) => value)];
  // A range of at least a tenth keeps noise from looking like a trend.
  const middle = (Math.min(...values) + Math.max(...values)) / 2;
  const reach = Math.max(Math.max(...values) - middle, Math.abs(middle) / 20) || 1;
  const toX = (place) => (2 + ((place - first) / (last - first || 1)) * (width - 12)).toFixed(1);
  const toY = (value) => (height / 2 - ((value - middle) / reach) * (height / 2 - 5)).toFixed(1);
  const line = steps.map(([end, value, start = end], index) =>
    `${index ? `H${toX(start)}L` : "M"}${toX(end)} ${toY(value)}`,
  );
  return svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    svg("path", { class: "start", d: `M0 ${toY(base)}H${width}` }),
    svg("path", { class: "steps", d: `${line.join("")}H${width}` }),
    steps.map(
      ([end, value, , title]) => title && svg("circle", { cx: toX(end), cy: toY(value), r: 4 }, svg("title", {}, title)),
    ),
  );
}
