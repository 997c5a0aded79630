/* queue.h - a priority queue of indexes. A zeroed queue is empty; it grows in an arena. */
#pragma once

#include "base/vec.h"

typedef struct {
    double priority;
    uint32_t index;
} QueueEntry;

typedef VEC(QueueEntry) Queue;

void queue_push(Arena *arena, Queue *queue, double priority, uint32_t index);

/* Removes the entry of highest priority; among equals, that of lowest index. */
QueueEntry queue_pop(Queue *queue);
