// What was spent on each of the last days, by workflow.
import { useState } from "preact/hooks";
import { localDate } from "../../common/text.ts";
import type { HomeView } from "../../views/home.ts";
import { classes, dollars, percent } from "./format.ts";
import { Card } from "./parts.tsx";

const DAYS = 14;
const COLOURS = 5;
const OTHERS = "all others";

type Spent = HomeView["spending"];
const sumOf = (rows: Spent = []) => rows.reduce((sum, { costUsd }) => sum + costUsd, 0);
const dayName = (date: Date) => date.toLocaleDateString(undefined, { month: "short", day: "numeric" });

export function Spending({ spending }: { spending: Spent }) {
  const [picked, setPicked] = useState<number>();
  const days = Array.from({ length: DAYS }, (_, nth) => {
    const date = new Date();
    date.setDate(date.getDate() - (DAYS - 1 - nth));
    return { name: dayName(date), rows: spending.filter(({ day }) => day === localDate(date.getTime())) };
  });
  const all = days.flatMap(({ rows }) => rows);
  const ranked = [...Map.groupBy(all, ({ name }) => name)]
    .sort(([, a], [, b]) => sumOf(b) - sumOf(a))
    .map(([name]) => name);
  const series = ranked.length > COLOURS + 1 ? [...ranked.slice(0, COLOURS), OTHERS] : ranked;
  const partOf = (rows: Spent, name: string) =>
    sumOf(rows.filter((row) => (series.includes(row.name) ? row.name : OTHERS) === name));
  const top = Math.max(...days.map(({ rows }) => sumOf(rows)));
  const shown = days[picked ?? -1] ?? { name: `Last ${DAYS} days`, rows: all };

  function onKeyDown(event: KeyboardEvent): void {
    const step = { ArrowLeft: "previous", ArrowRight: "next" }[event.key] as "previous" | "next" | undefined;
    if (step) ((event.currentTarget as HTMLElement)[`${step}ElementSibling`] as HTMLElement | null)?.focus();
  }

  return (
    <Card
      title="Spending"
      aside={
        <span class="quiet">
          {shown.name} <b class="total">{dollars(sumOf(shown.rows))}</b>
        </span>
      }
    >
      <div class="chart">
        <small class="ceiling">{top > 0 && dollars(top)}</small>
        <div class="bars">
          {days.map(({ name, rows }, nth) => (
            <button
              key={name}
              type="button"
              class={classes(picked !== undefined && picked !== nth && "faded")}
              aria-label={`${name}: ${dollars(sumOf(rows))}`}
              tabIndex={nth === DAYS - 1 ? 0 : -1}
              onPointerEnter={() => setPicked(nth)}
              onPointerLeave={() => setPicked(undefined)}
              onFocus={() => setPicked(nth)}
              onBlur={() => setPicked(undefined)}
              onKeyDown={onKeyDown}
            >
              {series.map((workflow, at) => (
                <i key={workflow} class={`series-${at}`} style={{ height: percent(partOf(rows, workflow), top) }} />
              ))}
            </button>
          ))}
        </div>
        <small class="axis">
          <span>{days[0]?.name}</span>
          <span>Today</span>
        </small>
      </div>
      <ul class="legend" aria-label="By workflow">
        {series.map((name, at) => (
          <li key={name}>
            <i class={`series-${at}`} /> {name} <b>{dollars(partOf(shown.rows, name))}</b>
          </li>
        ))}
      </ul>
    </Card>
  );
}
