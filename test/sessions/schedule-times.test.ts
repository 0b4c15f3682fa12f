import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { describeRepeat, describeTime, nextTime, parseWhen } from "../../runtime/library/when.ts";

process.env.TZ = "America/New_York";
const now = new Date("2030-03-08T17:00:00Z");

test("each way to write a time gives the right first run, and a time with no zone is local", () => {
  const cases = {
    "2030-07-01T09:00": "2030-07-01T13:00",
    " 2030-12-01 09:00:00 ": "2030-12-01T14:00",
    "2030-12-01": "2030-12-01T05:00",
    "2030-12-01t09:00z": "2030-12-01T09:00",
    "2030-12-01T09:00:00.000+05:30": "2030-12-01T03:30",
    "2030-12-01T09:00-0100": "2030-12-01T10:00",
    "2030-12-01T09:00+02": "2030-12-01T07:00",
    "6H": "2030-03-08T23:00",
    "1h 30m": "2030-03-08T18:30",
    "1.5d": "2030-03-10T05:00",
    "0  9 * * MON-fri": "2030-03-11T13:00",
    "@daily": "2030-03-09T05:00",
  };
  for (const [when, first] of Object.entries(cases))
    assert.deepEqual(parseWhen(when, now).first, new Date(`${first}Z`), when);
  assert.equal(describeTime(new Date("2030-07-01T13:00Z")), "2030-07-01 09:00 America/New_York (GMT-4)");
  assert.equal(describeRepeat(parseWhen("1h30m", now)), "every 90m");
});

test("a time that is wrong or ambiguous is refused with its cause", () => {
  const cases: [string, RegExp, string?][] = [
    ["2030-02-30T09:00", /no such day/],
    ["2030-13-01", /no such day/],
    ["2030-01-01T25:00", /no such day or time/],
    ["01/02/2030", /must be an ISO time/],
    ["0", /cron line in quotes/, "9 * * *"],
    ["2030-01-01", /args look like the rest of it/, "09:00 src"],
    ["1h", /args look like the rest of it/, "30m"],
    ["1M", /may mean months/],
    ["0s", /from 1s to ten years/],
    ["99999999999999w", /from 1s to ten years/],
    ["61 * * * *", /no cron line/],
    ["0 9 * *", /no cron line/],
    ["0 0 30 2 *", /never comes/],
  ];
  for (const [when, message, args] of cases) assert.throws(() => parseWhen(when, now, args), message, when);
});

test("however many times were missed, the next is the first that is still to come", async () => {
  const property = fc.property(
    fc.integer({ min: 1000, max: 1e9 }),
    fc.integer({ min: 0, max: 2e9 }),
    (intervalMs, late) => {
      const later = new Date(now.getTime() + late);
      const next = Number(nextTime({ intervalMs }, now, later));
      assert.ok(next > +later && next - intervalMs <= +later && (next - +now) % intervalMs === 0);
      const hour = Number(nextTime({ cron: "0 * * * *", timeZone: "UTC" }, now, later));
      assert.equal(hour, (Math.floor(+later / 3_600_000) + 1) * 3_600_000);
    },
  );
  await fc.assert(property, {
    seed: 7,
    examples: [
      [1000, 0],
      [1000, 5000],
    ],
  });
});

test("a daily line runs once a day across both changes of the clock", () => {
  const after = (cron: string, time: string) => nextTime({ cron }, now, new Date(time))?.toISOString().slice(0, 16);
  assert.equal(after("30 2 * * *", "2030-03-09T08:00Z"), "2030-03-10T07:00");
  assert.equal(after("30 1 * * *", "2030-11-03T05:30:05Z"), "2030-11-04T06:30");
});
