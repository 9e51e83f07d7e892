#include "server/targets/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"

namespace lockstep::targets {
namespace {

using Phase = PodState::Phase;

constexpr int64_t podUser = 65532;
/// Long enough to ask a Job why it ended.
constexpr int64_t secondsToLive = 120;

/// The pod's first process reads a FIFO until its last writer has gone. If no client has come after
/// five minutes, the brief second writer ends it.
constexpr std::string_view podScript =
    "trap exit TERM; mkfifo /tmp/held || exit; (sleep 300; : >/tmp/held) & cat /tmp/held & wait $!";

/// They say where a pod runs. Any other member could undo what locks it down.
constexpr std::array<std::string_view, 6> overridable = {"nodeSelector",      "tolerations",
                                                         "affinity",          "runtimeClassName",
                                                         "priorityClassName", "imagePullSecrets"};

Json listOf(Json first) { return Json::array().push(std::move(first)); }

Json containerOf(const Cluster& cluster) {
  const Json resources{{"cpu", fmt::format("{}m", std::llround(cluster.cpus * 1000))},
                       {"memory", fmt::format("{}Mi", cluster.memoryMb)},
                       {"ephemeral-storage", fmt::format("{}Mi", cluster.diskMb)}};
  const std::vector<std::string> command = {"sh", "-c", std::string(podScript)};
  return {{"name", "lockstep"},
          {"image", cluster.image},
          {"command", command},
          {"env", listOf({{"name", "HOME"}, {"value", "/work"}})},
          {"resources", {{"requests", resources}, {"limits", resources}}},
          {"securityContext",
           {{"allowPrivilegeEscalation", false},
            {"readOnlyRootFilesystem", true},
            {"capabilities", {{"drop", listOf("ALL")}}}}},
          {"volumeMounts", listOf({{"name", "work"}, {"mountPath", "/work"}})
                               .push({{"name", "tmp"}, {"mountPath", "/tmp"}})}};
}

std::string quotedReason(const Json& status) {
  const std::string& message = status["message"].text();
  return printable(firstLine(message.empty() ? status["reason"].text() : message, 600));
}

const Json* conditionOf(const Json& object, std::string_view type, std::string_view status) {
  const Json::Array& all = object["status"]["conditions"].items();
  const auto found = std::ranges::find_if(
      all, [&](const Json& one) { return one["type"] == type && one["status"] == status; });
  return found != all.end() ? &*found : nullptr;
}

PodState evictedPod(const Json& cause) {
  return {Phase::failed, fmt::format("The pod was evicted: \"{}\".", quotedReason(cause))};
}

}  // namespace

Json jobManifest(const Target& target, const std::string& name) {
  const Cluster cluster = target.cluster.value_or(Cluster());
  const Json labels{{"app.kubernetes.io/name", "lockstep"}, {jobLabel, name}};
  Json pod{{"restartPolicy", "Never"},
           {"automountServiceAccountToken", false},
           {"enableServiceLinks", false},
           {"terminationGracePeriodSeconds", 5},
           {"securityContext",
            {{"runAsNonRoot", true},
             {"runAsUser", podUser},
             {"runAsGroup", podUser},
             {"seccompProfile", {{"type", "RuntimeDefault"}}}}},
           {"containers", listOf(containerOf(cluster))},
           {"volumes", listOf({{"name", "work"}, {"emptyDir", Json::object()}})
                           .push({{"name", "tmp"}, {"emptyDir", Json::object()}})}};
  for (const std::string_view key : overridable) {
    if (cluster.podOverrides.contains(key)) pod.set(key, cluster.podOverrides[key]);
  }
  // With this rule the Job says that its pod was evicted, also once the pod is gone.
  const Json eviction{{"action", "FailJob"},
                      {"onPodConditions", listOf({{"type", "DisruptionTarget"}})}};
  return {{"apiVersion", "batch/v1"},
          {"kind", "Job"},
          {"metadata", {{"name", name}, {"labels", labels}}},
          {"spec",
           {{"backoffLimit", 0},
            {"activeDeadlineSeconds", target.deadline.count()},
            {"ttlSecondsAfterFinished", secondsToLive},
            {"podFailurePolicy", {{"rules", listOf(eviction)}}},
            {"template", {{"metadata", {{"labels", labels}}}, {"spec", std::move(pod)}}}}}};
}

std::vector<std::string> holdingPrefix() {
  return {"sh", "-c", R"(until [ -p /tmp/held ]; do sleep 1; done; exec "$@" 9>/tmp/held)", "sh"};
}

PodState stateOfPod(const Json& pod, const Cluster& cluster) {
  const Json& status = pod["status"];
  const Json& container = status["containerStatuses"].item(0)["state"];
  if (status["reason"] == "Evicted") return evictedPod(status);
  if (const Json* cause = conditionOf(pod, "DisruptionTarget", "True")) return evictedPod(*cause);
  if (container["terminated"]["reason"] == "OOMKilled") {
    return {Phase::failed,
            fmt::format("The pod ran out of memory, at its limit of {} MB. Raise the target's "
                        "`kubernetes.memoryMb`.",
                        cluster.memoryMb)};
  }
  // Its Job knows why.
  if (pod["metadata"].contains("deletionTimestamp")) return {};
  if (status["phase"] == "Succeeded") return {Phase::ended};
  if (status["phase"] == "Failed" || container.contains("terminated")) {
    const Json& cause = status.contains("reason") ? status : container["terminated"];
    return {Phase::failed, fmt::format("The pod failed: \"{}\".", quotedReason(cause))};
  }
  if (container.contains("running")) return {Phase::running};
  constexpr std::array<std::string_view, 4> hopeless = {"ImagePullBackOff", "ErrImageNeverPull",
                                                        "InvalidImageName", "CreateContainer*"};
  if (matchesAny(hopeless, container["waiting"]["reason"].text())) {
    return {Phase::failed,
            fmt::format("The pod cannot start: \"{}\". Check the target's `kubernetes.image`.",
                        quotedReason(container["waiting"]))};
  }
  if (const Json* cause = conditionOf(pod, "PodScheduled", "False"))
    return {Phase::pending, fmt::format("The pod is pending: \"{}\".", quotedReason(*cause))};
  return {Phase::starting};
}

PodState stateOfJob(const Json& job, const Json& events) {
  const Json* failure = conditionOf(job, "FailureTarget", "True");
  if (failure == nullptr) failure = conditionOf(job, "Failed", "True");
  if (job.isNull()) return {Phase::failed, "The Job was deleted."};
  if (failure != nullptr) {
    if ((*failure)["reason"] == "PodFailurePolicy") return {Phase::failed, "The pod was evicted."};
    if ((*failure)["reason"] == "DeadlineExceeded")
      return {Phase::failed, "The Job has reached the target's `deadline`."};
    return {Phase::failed, "The pod was deleted."};
  }
  const Json::Array& refusals = events["items"].items();
  if (refusals.empty()) return {};
  const std::string reason = quotedReason(refusals.back());
  if (matchesWildcard("*exceeded quota*", reason) || matchesWildcard("*status unknown*", reason))
    return {Phase::overQuota, fmt::format("Waiting for room in the quota: \"{}\".", reason)};
  // The rest, such as a timeout of the API server, pass by themselves.
  if (!matchesWildcard("*forbidden*", reason) && !matchesWildcard("*denied*", reason))
    return {Phase::pending, fmt::format("The pod is pending: \"{}\".", reason)};
  return {Phase::failed, fmt::format("The cluster refused the pod: \"{}\".", reason)};
}

}  // namespace lockstep::targets
