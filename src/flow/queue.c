#include "flow/queue.h"

static bool precedes(QueueEntry a, QueueEntry b)
{
    return a.priority > b.priority || (a.priority == b.priority && a.index < b.index);
}

static void sift_up(QueueEntry *heap, size_t hole, QueueEntry entry)
{
    for (; hole > 0 && precedes(entry, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = entry;
}

void queue_push(Arena *arena, Queue *queue, double priority, uint32_t index)
{
    QueueEntry entry = {priority, index};
    vec_push(arena, queue, entry);
    sift_up(queue->items, queue->count - 1, entry);
}

QueueEntry queue_pop(Queue *queue)
{
    QueueEntry *heap = queue->items, top = heap[0], last = vec_pop(queue);
    size_t hole = 0;
    for (size_t child = 1; child < queue->count; hole = child, child = 2 * child + 1) {
        child += child + 1 < queue->count && precedes(heap[child + 1], heap[child]);
        heap[hole] = heap[child];
    }
    sift_up(heap, hole, last);
    return top;
}
