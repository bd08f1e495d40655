"""Every workload, in the order in which they run."""

from benchmarks.workloads import (
    conversations,
    growth,
    history,
    instant,
    scaling,
    startup,
    streams,
    takeover,
    tenants,
    trees,
    waiting,
    workflows,
)

WORKLOADS = (
    instant.LATENCY,
    instant.THROUGHPUT,
    scaling.SCALING,
    growth.LONG_RUN,
    growth.CREW,
    workflows.JOURNAL,
    workflows.SLEEPERS,
    workflows.PARALLEL_TOOLS,
    trees.WIDTH,
    trees.PACE,
    trees.CANCEL,
    tenants.PICKING,
    tenants.FAIR_SHARE,
    conversations.CONVERSATION,
    streams.TOKENS,
    streams.IDLE_READERS,
    waiting.WAITING,
    waiting.SLOW_MODEL,
    takeover.TAKEOVER,
    startup.STARTUP,
    # These write gigabytes, and the disk would still be busy during whatever came next.
    growth.STORAGE,
    history.HISTORY,
)
