// Counts up to a limit.

import * as weir from "weir";

export default weir.source({
  options: { limit: weir.option.integer },
  poll(position: number | undefined, { limit }) {
    const n = (position ?? 0) + 1;
    if (n > limit) return { delay: 100 };
    return { events: [new weir.Event({ n }, { tag: "counted" })], position: n, delay: 1 };
  },
});
