// The one way to draw a chart. Each kind of mark is one path, so thousands cost a dozen elements.

const SHAPES = {
  discard: circle,
  unknown: circle,
  checks_failed: (x, y, r) => `M${x} ${y - r - 1}l${r + 1} ${r + 1}l${-r - 1} ${r + 1}l${-r - 1} ${-r - 1}z`,
  crash: (x, y, r) => `M${x - r} ${y - r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`,
  keep: circle,
};

function circle(x, y, r) {
  return `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
}

function arrowhead(x, y, r, up) {
  const rise = up ? -2 * r : 2 * r;
  return `M${x - r - 1} ${y - rise / 2}l${r + 1} ${rise}l${r + 1} ${-rise}z`;
}

// The caps are wider than the mark, so that a tight interval still shows beside it.
function whisker(x, [from, to], cap) {
  return `M${x} ${from}V${to}M${x - cap} ${from}h${2 * cap}M${x - cap} ${to}h${2 * cap}`;
}

function ticks(low, high, most, smallest = 0) {
  const rough = Math.max((high - low) / most, smallest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}

// The corners of a line that holds each [place, value] until the next, and the last until `end`.
function staircase(steps, end) {
  return steps.flatMap(([place, value], index) => [[place, value], [steps[index + 1]?.[0] ?? end, value]]);
}

// A value beyond `range` is drawn at its edge, and a missing one below the axis.
//   line:   [place, value] for each corner
//   points: place, value, kind (a key of SHAPES), interval, tip() and perhaps open()
//   axes:   levels ({value, label}), places(room) ({place, label}), and the names of both
function drawChart(holder, { label, span: [first, last], range: [low, high], baseline, line, points = [], axes, size }) {
  const [width, height] = size ?? [holder.clientWidth, holder.clientHeight];
  if (!width) return holder;
  const levels = axes?.levels ?? [], inset = axes ? 14 : 0;
  const left = axes ? 14 + 7 * Math.max(2, axes.name.length, ...levels.map((level) => level.label.length)) : 2;
  const right = width - 6, top = axes ? 14 : 4, bottom = height - (axes ? 40 : 4);
  const round = (position) => Math.round(position * 10) / 10;
  const toX = (place) => round(left + inset + ((place - first) / (last - first || 1)) * (right - left - 2 * inset));
  const toY = (value) =>
    round(bottom - Math.min(1, Math.max(0, (value - low) / (high - low))) * (bottom - top));
  const placed = points.map((point) => ({
    ...point,
    x: toX(point.place),
    y: point.value === null ? bottom + 11 : toY(point.value),
    beyond: point.value !== null && (point.value > high || point.value < low),
  }));

  const radius = Math.min(3.5, Math.max(1.4, (right - left) / points.length / 1.5));
  const marks = Object.entries(points.length ? SHAPES : {}).map(([kind, shape]) => {
    const own = placed.filter((point) => point.kind === kind);
    const r = kind === "keep" ? Math.max(3.5, radius + 1.5) : radius;
    const whiskers = own.map(({ interval, x, beyond }) => (interval && !beyond ? whisker(x, interval.map(toY), r * 1.5) : ""));
    const shapes = own.map(({ x, y, beyond }) => (beyond ? arrowhead(x, y, r, y === top) : shape(x, y, r)));
    return [
      svg("path", { class: `whiskers ${kind}`, d: whiskers.join("") }),
      svg("path", { class: `points ${kind}`, d: shapes.join("") }),
    ];
  });
  const corners = line.map(([place, value]) => [toX(place), toY(value)]);
  const onward = ([x, y], [lastX, lastY]) => (x !== lastX ? `L${x} ${y}` : y !== lastY ? `V${y}` : "");
  const path = corners.map((corner, index) => (index ? onward(corner, corners[index - 1]) : `M${corner.join(" ")}`)).join("");
  const baselineY = baseline === null ? null : toY(baseline);
  const halo = svg("circle", { class: "halo", r: 10, visibility: "hidden" });
  const picture = svg(
    "svg",
    { width, height, role: "img", "aria-label": label },
    levels.map(({ value, label }) => [
      svg("path", { class: "grid", d: `M${left} ${toY(value)}H${right}` }),
      svg("text", { class: "level", x: left - 8, y: toY(value) + 4, "text-anchor": "end" }, label),
    ]),
    axes?.places(right - left).map(({ place, label }) => {
      const half = 3.5 * label.length, x = Math.max(left + half, Math.min(toX(place), width - half));
      return svg("text", { class: "place", x, y: height - 6, "text-anchor": "middle" }, label);
    }),
    axes && svg("text", { x: left - 8, y: height - 6, "text-anchor": "end" }, axes.name),
    baselineY !== null && [
      path && svg("path", { class: "gained", d: `${path}V${baselineY}H${corners[0][0]}z` }),
      svg("path", { class: "baseline", d: `M${left} ${baselineY}H${right}` }),
      axes && svg("text", { x: right, y: baselineY - 6, "text-anchor": "end" }, axes.baseline),
    ],
    marks.slice(0, -1),
    svg("path", { class: "best", d: path }),
    marks.at(-1),
    halo,
  );
  const tip = el("div.tip");
  tip.hidden = true;
  if (points.length) followPointer(picture, placed, halo, tip);
  return fill(holder, picture, points.length > 0 && tip);
}

function followPointer(picture, points, halo, tip) {
  const nearest = (event) => {
    const frame = picture.getBoundingClientRect();
    const away = ({ x, y }) => Math.hypot(x + frame.left - event.clientX, y + frame.top - event.clientY);
    const point = points.reduce((one, other) => (away(other) < away(one) ? other : one));
    return away(point) < 40 ? point : null;
  };
  const show = (point) => {
    tip.hidden = !point;
    halo.setAttribute("visibility", point ? "visible" : "hidden");
    picture.style.cursor = point?.open ? "pointer" : "";
    if (!point) return;
    const { x, y } = point;
    halo.setAttribute("cx", x);
    halo.setAttribute("cy", y);
    fill(tip, point.tip());
    const left = Math.max(0, Math.min(x - tip.offsetWidth / 2, picture.clientWidth - tip.offsetWidth));
    const top = y > tip.offsetHeight + 16 ? y - tip.offsetHeight - 16 : y + 16;
    styled(tip, { left: `${left}px`, top: `${top}px` });
  };
  picture.addEventListener("pointermove", (event) => show(nearest(event)));
  picture.addEventListener("pointerleave", () => show(null));
  picture.addEventListener("click", (event) => {
    const point = nearest(event);
    if (point?.open) point.open();
    else show(point);
  });
}
