// The events of one call, fetched from weir as they are needed.

import text from "weir:plugin/text@1.0.0";
import { parse, table, type Fields, type Table, type Value } from "./values.ts";

/** Past this many, the keys are probably computed, and whole records are cheaper. */
const MOST_COLUMNS = 24;

export class Call {
  readonly size: number;
  /** For each key, every event's value, or null where `find` must be asked. */
  columns: Table<Value[] | undefined> = table();
  #others = new Map<string, Table<Value>>();
  #tags: string[];
  #counts = [...text.counts()];
  #places?: { batch: number; event: number }[];
  #times?: string[];
  #first = 0;
  #records: Fields[] = [];
  #kept?: string;

  constructor(batches: { tag: string }[]) {
    this.#tags = batches.map((batch) => batch.tag);
    this.size = this.#counts.reduce((sum, count) => sum + count, 0);
  }

  /** An event's batch, and its index there. */
  place(index: number): { batch: number; event: number } {
    this.#places ??= this.#counts.flatMap((length, batch) =>
      Array.from({ length }, (_, event) => ({ batch, event })),
    );
    return this.#places[index]!;
  }

  tag(index: number): string {
    return this.#tags[this.#tags.length === 1 ? 0 : this.place(index).batch]!;
  }

  time(index: number): bigint {
    return BigInt((this.#times ??= parse(text.times()) as string[])[index]!);
  }

  find(index: number, key: string): Value | undefined {
    let others = this.#others.get(key);
    if (others === undefined) {
      const isAtHand = this.#kept !== undefined || this.#records[index - this.#first] !== undefined;
      if (isAtHand || this.#others.size >= MOST_COLUMNS || !key.isWellFormed()) {
        const record = this.record(index);
        return Object.hasOwn(record, key) ? record[key] : undefined;
      }
      [this.columns[key], others] = parse(text.column(key)) as [Value[], Table<Value>];
      this.#others.set(key, others);
    }
    return this.columns[key]![index] ?? others[index];
  }

  record(index: number): Fields {
    const [ahead, held] = [index - this.#first, this.#records.length];
    if (ahead < 0 || ahead >= held) {
      // More are fetched at once for as long as neighbours are asked for.
      const count = ahead >= 0 && ahead <= 2 * held + 2 ? Math.min(2 * held || 1, 256) : 1;
      this.#first = this.#kept === undefined ? index : 0;
      this.#records = parse(this.#kept ?? text.records(index, count)) as Fields[];
    }
    return this.#records[index - this.#first]!;
  }

  /** Fetches all that an event may need after the call has ended. */
  keep(): void {
    this.#kept = text.records(0, this.size);
    this.time(0);
    this.columns = table();
    this.#others.clear();
    this.#records = [];
  }
}
