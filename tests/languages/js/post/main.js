// Posts each event's number.

import * as weir from "weir";

export default weir.output({
  options: { url: weir.option.string },
  deliver(events, { url }) {
    const body = new TextEncoder().encode(events.map((event) => `${event.number("n")}\n`).join(""));
    const response = weir.fetch(url, { headers: { "x-tag": events[0]?.tag ?? "" }, body });
    if (!response.ok) throw new weir.Retry(`status ${response.status}`, 10);
  },
});
