"""Whether an operator is at work, as far as its Lease tells."""

import time

from outlast.api import labels
from outlast.api.times import epoch_of
from outlast.kube.client import Api
from outlast.kube.errors import ApiError
from outlast.kube.resources import LEASES

_SKEW = 15  # the Lease carries the operator's clock, not ours


async def operator_is_running(api: Api) -> bool | None:
    """Say whether an operator holds the Lease, or return None if the caller may not read it.

    This is good for advice only. To exclude an operator, hold the Lease.
    """
    try:
        lease = await api.get(LEASES, labels.STATE_NAMESPACE, labels.LEASE)
    except ApiError as error:
        if error.code == 403:
            return None
        raise
    spec = lease["spec"] if lease else {}
    if not spec.get("holderIdentity") or "renewTime" not in spec:
        return False
    return time.time() < epoch_of(spec["renewTime"]) + int(spec.get("leaseDurationSeconds", 0)) + _SKEW
