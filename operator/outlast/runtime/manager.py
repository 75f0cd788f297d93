"""Wiring the caches, queues and reconcilers together, for as long as this process leads."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from itertools import chain
from typing import TypeVar

from outlast.api.labels import GROUP
from outlast.api.objects import Key, Obj
from outlast.controllers.events import Events
from outlast.controllers.guard import Guard
from outlast.controllers.metrics import Metrics
from outlast.controllers.operand.early_repair import repair_early
from outlast.controllers.operand.independence import Independence
from outlast.controllers.operand.judge import Judge
from outlast.controllers.operand.pods import Pods
from outlast.controllers.operand.reconciler import OperandReconciler
from outlast.controllers.operand.services import Services
from outlast.controllers.operand.subscriptions import Subscriptions
from outlast.controllers.package.reconciler import PackageReconciler
from outlast.controllers.policies import PolicyCache
from outlast.controllers.policy.reconciler import PolicyReconciler
from outlast.controllers.source.reconciler import SourceReconciler
from outlast.controllers.template.reconciler import TemplateReconciler
from outlast.controllers.template.shipped import publish_shipped
from outlast.controllers.turn_metrics import TurnMetrics
from outlast.decisions.fleet import Fleet
from outlast.decisions.policies.book import PolicyBook
from outlast.kube.errors import ApiError
from outlast.kube.queue import WorkQueue
from outlast.kube.resources import TEMPLATES
from outlast.records import blobs, charts
from outlast.releaser.keeper import keep_releaser
from outlast.runtime.watched import Watched
from outlast.sandbox.pool import Sandbox

log = logging.getLogger(__name__)
_BETWEEN_COLLECTIONS = 600

K = TypeVar("K")


class Manager:
    """All that a leader runs. Sources have a queue of their own, so that a registry which hangs delays no Operand."""

    def __init__(self, watched: Watched, metrics: Metrics, damaged: Iterable[Key] = ()) -> None:
        """`damaged` are the Operands to repair first."""
        self.is_synced = False
        self.is_ready = False  # synced, and a write of an Operand is checked from now on, if it can be
        self._watched = watched
        self._damaged = set(damaged)
        self._api = api = watched.api
        self._metrics = metrics
        self._operands: WorkQueue[Key] = WorkQueue(self._operand, group=lambda key: key.namespace, repair=self._repair)
        self._packages: WorkQueue[str] = WorkQueue(self._package, width=4)
        self._sources: WorkQueue[str] = WorkQueue(self._source, width=16)
        self._policies: WorkQueue[str] = WorkQueue(self._policy, width=4)
        self._listings: WorkQueue[str] = WorkQueue(self._listing, width=2)
        self._shipping: WorkQueue[str] = WorkQueue(lambda _: publish_shipped(api, self._catalog), width=1)

        wake, sandbox = self._wake, Sandbox()
        self._caches, self._catalog = watched.caches, watched.catalog
        watched.on_operand, watched.on_package = wake, self._package_changed
        watched.on_source, watched.on_crd = self._sources.add, self._crd_changed
        self._subscriptions = Subscriptions(api, wake)
        self._pods = Pods(api, wake)
        fleet = Fleet(self._catalog, wake, self._packages.add_after, time.time())
        book = PolicyBook(self._caches.operands.keys, wake, self._policies.add_after, fleet.leading_since)
        policies = PolicyCache(api, self._caches, book, self._policies.add)
        self._services = Services(
            caches=self._caches,
            catalog=self._catalog,
            fleet=fleet,
            policies=policies,
            sandbox=sandbox,
            judge=Judge(sandbox, self._pods, self._subscriptions),
            subscriptions=self._subscriptions,
            independence=Independence(api, os.environ.get("POD_NAMESPACE"), self._caches.interests),
            events=Events(partial(watched.poster.post, watched.api_services), busy=lambda: len(self._operands) > 0),
            metrics=metrics,
            guard=Guard(api),
        )
        self._operand_reconciler = OperandReconciler(self._services)
        self._template_reconciler = TemplateReconciler(self._caches, self._catalog, fleet, sandbox)
        self._policy_reconciler = PolicyReconciler(api, policies)
        self._package_reconciler = PackageReconciler(api, self._catalog, sandbox, self._listings.add)
        self._source_reconciler = SourceReconciler(api, sandbox, self._catalog.templates)

    async def run(self) -> None:
        """Bring the caches up to date and run the reconcilers, until cancelled."""
        services = self._services
        self._metrics.queues.update(operands=self._operands, templates=self._packages, sources=self._sources)
        self._metrics.queues.update(policies=self._policies, packages=self._listings)
        self._metrics.registry.register(turns := TurnMetrics(self._operands.shares))
        try:
            async with services.sandbox, asyncio.TaskGroup() as tasks:
                tasks.create_task(self._operands.run())
                for key in self._damaged:
                    self._operands.add(key, urgent=True)
                if not self._caches.operands:  # or the worker's start would compete with the first repairs
                    services.sandbox.warm()
                if (pod := os.environ.get("POD_NAME")) and (namespace := os.environ.get("POD_NAMESPACE")):
                    tasks.create_task(keep_releaser(self._api, namespace, pod))
                tasks.create_task(services.guard.keep())
                await self._watched.synced()
                services.sandbox.warm()
                await services.policies.start()
                services.fleet.expect(self._caches.operands.keys())
                self._metrics.lead(self._caches.operands.keys(), services.halted_rollouts)
                await self._sweep()
                tasks.create_task(self._collect_parts())
                self.is_synced = True
                log.info("watching %d Operands", len(self._caches.operands))
                self._queue_everything()
                tasks.create_task(self._package_reconciler.watch())
                queues = (self._packages, self._sources, self._policies, self._listings, self._shipping)
                for worker in (*queues, services.events):
                    tasks.create_task(worker.run())
                await services.guard.tried()
                self.is_ready = True
        finally:
            self._metrics.registry.unregister(turns)
            for watcher in (services.policies, self._pods):
                watcher.stop()
            services.independence.close()
            await self._subscriptions.close()
            self._metrics.step_down()

    def _wake(self, key: Key, *, urgent: bool = False) -> None:
        """Until the caches are up to date, only a repair has anything to do."""
        if self.is_synced:
            self._operands.add(key, urgent=urgent)
        elif urgent:
            self._damaged.add(key)
            self._operands.add(key, urgent=True)

    def _queue_everything(self) -> None:
        for key in (*self._damaged, *self._caches.held):  # the holder of a deleted workload may have no Operand
            self._wake(key, urgent=True)
        self._damaged.clear()
        self._wake_all()
        for package in self._catalog.names():
            self._package_changed(package)
        for source in self._catalog.source_cache:
            self._package_changed(source["spec"]["package"])
            self._sources.add(source["metadata"]["name"])
        self._shipping.add("templates")

    async def _sweep(self) -> None:
        try:
            await blobs.sweep(self._api, chain(self._caches.records, self._caches.archive.cache))
            if self._catalog.template_cache.error is None:
                await charts.sweep(self._api, lambda: self._catalog.template_cache)
        except ApiError as error:  # they do no harm, and go with the next write of their record
            log.warning("cannot remove stray parts of records or charts: %s", error)

    async def _collect_parts(self) -> None:
        # At first, the last leader's write that completes the copy of a published template may still be on its way.
        unfinished = set(self._catalog.digests())
        while True:
            try:
                await self._caches.archive.collect(besides=unfinished)
            except ApiError as error:
                log.warning("cannot remove stray parts of templates: %s", error)
            unfinished.clear()
            await asyncio.sleep(_BETWEEN_COLLECTIONS)

    async def _timed(self, kind: str, work: Callable[[K], Awaitable[float | None]], key: K) -> float | None:
        with self._metrics.passes.labels(kind).time():
            return await work(key)

    async def _operand(self, key: Key) -> float | None:
        if not self.is_synced:
            await repair_early(self._services, key)
            return None
        return await self._timed("Operand", self._operand_reconciler.reconcile, key)

    async def _repair(self, key: Key) -> bool:
        return await self._operand_reconciler.repair(key)

    async def _package(self, name: str) -> float | None:
        return await self._timed("OperandTemplate", self._template_reconciler.reconcile, name)

    async def _policy(self, name: str) -> float | None:
        return await self._timed("OperandPolicy", self._policy_reconciler.reconcile, name)

    async def _listing(self, name: str) -> float | None:
        return await self._timed("OperandPackage", self._package_reconciler.reconcile, name)

    async def _source(self, name: str) -> float | None:
        source = self._catalog.source_cache.get("", name)
        if source is None:
            self._source_reconciler.forget(name)
            return None
        return await self._timed("TemplateSource", self._source_reconciler.reconcile, source)

    def _package_changed(self, package: str) -> None:
        self._packages.add(package)
        self._listings.add(package)
        self._caches.interests.changed(("package", package))

    def _crd_changed(self, old: Obj | None, new: Obj | None) -> None:
        if self.is_synced and new and not old and new["metadata"]["name"] == f"{TEMPLATES.plural}.{GROUP}":
            self._shipping.add("templates")

    def _wake_all(self) -> None:
        for key in self._caches.operands.keys():  # noqa: SIM118
            self._wake(key)
