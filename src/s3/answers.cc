#include "s3/answers.h"

#include <algorithm>
#include <pugixml.hpp>

#include "s3/signature.h"

namespace treadle::s3 {

bool Refusal::is_passing() const {
  constexpr std::string_view kCodes[] = {
      "BandwidthLimitExceeded",  "IDPCommunicationError",   "InternalError",
      "LimitExceededException",  "PriorRequestNotComplete", "RequestLimitExceeded",
      "RequestTimeout",          "RequestTimeoutException", "SlowDown",
      "TooManyRequestsException"};
  return (status >= 500 && status != 501) || status == 429 || code.find("Throttl") != code.npos ||
         std::ranges::count(kCodes, code) > 0;
}

Page parse_page(const std::string& xml) {
  pugi::xml_document document;
  const bool is_whole = document.load_buffer(xml.data(), xml.size(),
                                             pugi::parse_default | pugi::parse_ws_pcdata_single);
  const auto top = document.child("ListBucketResult");
  const bool has_more = top.child("IsTruncated").text().as_bool();
  Page page{.next = has_more ? top.child_value("NextContinuationToken") : ""};
  if (!is_whole || !top || (has_more && page.next.empty())) {
    throw failure("S3's listing is damaged", "the server must have version 2 of ListObjects");
  }
  const bool is_escaped = top.child_value("EncodingType") == std::string_view("url");
  const auto name = [&](const char* text) { return is_escaped ? unescape_url(text) : text; };
  for (const auto& object : top.children("Contents")) {
    page.objects.push_back({name(object.child_value("Key")), object.child("Size").text().as_llong(),
                            parse_time(object.child_value("LastModified")).value_or(0ms)});
  }
  for (const auto& folder : top.children("CommonPrefixes")) {
    page.folders.push_back(name(folder.child_value("Prefix")));
  }
  return page;
}

std::string element_in(const std::string& xml, const char* name) {
  pugi::xml_document document;
  if (!document.load_buffer(xml.data(), xml.size())) return {};
  const auto is_it = [&](const pugi::xml_node& node) {
    return node.name() == std::string_view(name);
  };
  return document.find_node(is_it).child_value();
}

}  // namespace treadle::s3
