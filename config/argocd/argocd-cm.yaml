# Teaches Argo CD the health of outlast's kinds. A merge patch for its ConfigMap:
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.outlast.dev_Operand: &health |
    -- Argo CD health for outlast's kinds. Argo CD gives the resource as `obj`.
    -- It runs without Lua's standard libraries, except for the base functions.
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local ready = conditions.Ready
    if ready == nil or (status.observedGeneration or -1) < (obj.metadata.generation or 0) then
      return { status = "Progressing", message = "Waiting for the outlast operator" }
    end

    local message = ready.message or ""
    if ready.status ~= "True" then
      message = ready.reason .. ": " .. message
    end

    local function holds(type)
      return conditions[type] ~= nil and conditions[type].status == "True"
    end

    local health = "Progressing"
    if ready.reason == "OperatorUninstalled" then
      health = "Unknown"
    elseif obj.spec ~= nil and obj.spec.suspend then
      health = "Suspended"
    elseif ready.status == "True" then
      health = "Healthy"
    elseif holds("Stalled") or holds("FetchFailed") or ready.reason == "Unhealthy" or ready.reason == "ApplyFailed" then
      health = "Degraded"
    end
    return { status = health, message = message }
  resource.customizations.health.outlast.dev_OperandTemplate: *health
  resource.customizations.health.outlast.dev_TemplateSource: *health
  resource.customizations.health.outlast.dev_OperandPolicy: *health
