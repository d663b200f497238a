"""The objects of a cluster that stands alone, in the order that `up` makes them."""

from dataclasses import replace

from ..core.parts import NO_WAIT_FOR_READY, Blueprint, Entry, Part
from .cluster_spec import RayClusterSpec
from .manifests import Cluster, Use


class ClusterBlueprint(Blueprint):
    def __init__(self, name: str, spec: RayClusterSpec) -> None:
        super().__init__(Entry("RayCluster", name, spec.namespace))
        use = Use(stopped=spec.suspend, queue=spec.queue, idle_suspend_seconds=spec.idle_suspend_seconds)
        self.spec = spec
        self.cluster = cluster = Cluster(self, name, spec, spec, use)
        foundation = [*cluster.foundation(), cluster.agent()]
        head, *others = [self._awaited(part) for part in cluster.workloads()]
        # Head and workers start together and are both awaited, so that a failure of either names its cause. The
        # workers are one step behind: waiting for a head that Pulumi has not begun, they could use up its slots.
        step = replace(cluster.nodes_service().annotated(cluster.head_revision), after=foundation)
        self.parts += [
            *foundation,
            replace(head, after=foundation),
            step,
            *(replace(part, after=[step, *foundation]) for part in others),
            *cluster.extras(),
        ]

    def _awaited(self, part: Part) -> Part:
        """A queue may hold the pods for days."""
        return part if self.spec.queue is None else part.annotated(NO_WAIT_FOR_READY)
