// Prints each event, unless its field `do` says otherwise.

import * as weir from "weir";

let hasRetried = false;

export default weir.output({
  options: { label: weir.option.string },
  deliver(events, { label }) {
    if (!hasRetried && events.some((event) => event.get("do") === "retry")) {
      hasRetried = true;
      throw new weir.Retry("not yet");
    }
    for (const event of events) {
      if (event.get("do") === "refuse") event.refuse("not wanted");
      else console.log(label, event.tag, event.get("message") ?? "");
    }
  },
});
