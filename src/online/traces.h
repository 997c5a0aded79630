/* traces.h - the traces that a callback is putting together. */
#pragma once

/* After the callback: makes their handles stale. */
void forget_traces(void);
