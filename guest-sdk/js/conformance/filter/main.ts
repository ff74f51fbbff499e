// Does what each event's field `do` says.

import * as weir from "weir";

const { option } = weir;
let seen = 0;
let isArmed = false;

export default weir.filter({
  options: { label: option.string, tick: option.optional(option.duration) },

  filter(event, { label }) {
    seen++;
    switch (event.get("do")) {
      case "drop":
        return null;
      case "reject":
        throw new weir.Reject("not wanted");
      case "label":
        return event.set("label", label);
      case "edit":
        event.delete("gone");
        return event.set("status", "changed");
      case "split":
        return (event.get("items") as string[]).map((item) => ({ item }));
      case "retag":
        event.tag = `new.${event.tag}`;
        return event;
      case "time":
        event
          .set("seconds", event.timeNs / 1_000_000_000n)
          .set("nanoseconds", event.timeNs % 1_000_000_000n);
        event.timeNs += 1_000_000_001n;
        return event;
      case "big":
        return event.set("next", event.bigint("n") + 1n);
      case "state": {
        const total = (weir.state.get<number>("total") ?? 0) + 1;
        weir.state.set("total", total);
        return event.set("total", total);
      }
      case "fail":
        weir.state.set("total", 999);
        event.set("label", "spoiled");
        throw new Error("boom");
      case "global":
        return event.set("seen", seen);
      case "log":
        console.warn("logged");
        console.log("printed");
        weir.count("greetings", 2);
        weir.gauge("level", 1.5);
        return event;
      case "arm":
        isArmed = true;
        return null;
      default:
        return event;
    }
  },

  tickInterval: ({ tick }) => tick,

  *tick(last) {
    if (!isArmed) return;
    isArmed = false;
    yield new weir.Event({ last }, { tag: "ticked" });
  },
});
