/* retirements.h - how to take a coverage probe out of running code once it has fired. One atomic
 * store does it, within one instruction: the probe becomes a no-op, or the branch that leads to it
 * goes past it. */
#pragma once

#include "emit/copy.h"
#include "emit/overlay.h"

/* `text` holds the linked copies, and lies at `address`. `by_probe` has room for every probe. */
void plan_retirements(const uint8_t *text, uint64_t address, const Copy *copy,
                      Retirement *by_probe);
