#include "hadoop/remote_error.h"

#include "base/text.h"

namespace treadle::hadoop {
namespace {

std::string short_name(std::string_view java_class) {
  return std::string(java_class.substr(java_class.find_last_of(".$") + 1));
}

std::string hint_for(std::string_view exception, std::string_view message) {
  if (message.find("SIMPLE authentication is not enabled") != std::string_view::npos) {
    return "the cluster uses Kerberos: use its own core-site.xml";
  }
  if (message.find("is not allowed to impersonate") != std::string_view::npos) {
    return "unset HADOOP_PROXY_USER, or have hadoop.proxyuser.* set for you on the cluster";
  }
  if (exception == "AccessControlException") return "ask the cluster's administrator for access";
  if (exception == "DSQuotaExceededException") {
    return "remove old jobs with `treadle rm`, or ask for a larger HDFS quota. Until a file is "
           "closed, it counts as a whole block (dfs.blocksize) for each replica";
  }
  if (exception.ends_with("QuotaExceededException")) {
    return "remove old jobs with `treadle rm`, or ask for a larger HDFS quota";
  }
  if (exception == "InvalidToken") return "the token has expired or was cancelled: submit again";
  return {};
}

}  // namespace

std::string plain_message(std::string_view message) {
  std::string text(trim(message.substr(0, message.find("\n\tat "))));
  constexpr std::string_view kParameter = "delegation=";
  for (auto at = text.find(kParameter); at != std::string::npos; at = text.find(kParameter, at)) {
    at += kParameter.size();
    text.replace(at, text.find_first_of("& \n", at) - at, "...");
  }
  return text;
}

RemoteError::RemoteError(std::string_view java_class, std::string_view message,
                         const std::string& context)
    : Error(Kind::failed,
            format("{}: {}", context,
                   trim(message).empty() ? short_name(java_class) : plain_message(message)),
            hint_for(short_name(java_class), message)),
      exception_(short_name(java_class)),
      reason_(plain_message(message)) {}

bool RemoteError::try_again() const {
  return exception_ == "StandbyException" || exception_ == "RetriableException" ||
         exception_ == "ObserverRetryOnActiveException" || exception_ == "SafeModeException";
}

}  // namespace treadle::hadoop
