#include "pack/trees/private_files.h"

#include <algorithm>
#include <cctype>

#include "base/binary.h"
#include "base/units.h"
#include "pack/trees/paths.h"

namespace treadle::pack {
namespace {

using namespace std::string_view_literals;

// A larger file is judged by its name alone, so that a data set is not read twice.
constexpr std::uintmax_t kLargestKeyFile = 256 * kKiB;

constexpr std::string_view kPrivateFolders[] = {"/.aws",   "/.azure", "/.config/gcloud",
                                                "/.gnupg", "/.kube",  "/.ssh"};
const Strings kPrivateEndings = split(
    ".env .jceks .jks .keystore .keytab .p12 .pfx .ppk /.boto /.databrickscfg /.docker/config.json "
    "/.envrc /.git-credentials /.my.cnf /.netrc /.npmrc /.pgpass /.pypirc "
    "/.s3cfg /.streamlit/secrets.toml /.vault-token /_netrc /huggingface/token /id_dsa /id_ecdsa "
    "/id_ed25519 /id_rsa /kaggle.json /kubeconfig",
    ' ');
constexpr std::string_view kPrivateBeginnings[] = {".env.", ".env-", ".env_", "krb5cc_"};
constexpr std::string_view kCopyEndings[] = {"~", ".bak", ".local", ".old", ".orig"};
constexpr std::string_view kTemplateWords[] = {"dist", "example", "sample", "template", "tmpl"};

bool is_template(std::string name) {
  std::ranges::replace_if(name, [](char letter) { return letter == '-' || letter == '_'; }, '.');
  const auto words = split(name, '.');
  return std::ranges::count(words, "env") > 0 &&
         std::ranges::find_first_of(words, kTemplateWords) != words.end();
}

bool is_private_folder(const fs::path& path) {
  return std::ranges::any_of(kPrivateFolders,
                             [&](auto ending) { return path.native().ends_with(ending); });
}

std::uint64_t number_at(std::string_view bytes, std::size_t offset, std::size_t width) {
  return offset + width <= bytes.size() ? from_big_endian(bytes.substr(offset, width)) : 0;
}

// Two bytes of signature prove little: a TFRecord file may begin with them. So the first principal
// must be there too, as a count of names and a realm, each of them with `width` bytes of length.
bool has_principal_at(std::string_view bytes, std::size_t offset, std::size_t width) {
  const auto names = number_at(bytes, offset, width);
  const auto size = number_at(bytes, offset + width, width);
  if (names == 0 || names > 8 || size == 0 || offset + 2 * width + size > bytes.size())
    return false;
  return std::ranges::all_of(bytes.substr(offset + 2 * width, size),
                             [](unsigned char letter) { return std::isgraph(letter) != 0; });
}

bool is_kerberos_file(std::string_view bytes) {
  if (bytes.starts_with("\5\3")) return has_principal_at(bytes, 6, 4);
  if (bytes.starts_with("\5\4")) return has_principal_at(bytes, 8 + number_at(bytes, 2, 2), 4);
  if (!bytes.starts_with("\5\2")) return false;
  // In a keytab, an entry that was removed has a negative size.
  std::size_t entry = 2;
  while (number_at(bytes, entry, 4) >> 31 != 0) {
    entry += 4 + ((std::uint64_t{1} << 32) - number_at(bytes, entry, 4));
  }
  return has_principal_at(bytes, entry + 4, 2);
}

// PKCS #1, #8 and #12 and SEC 1 are one sequence that begins with a small version number.
// Certificates and public keys begin otherwise.
bool is_der_key(std::string_view bytes) {
  if (bytes.starts_with("\x30\x80\2\1\3\x30")) return true;
  if (!bytes.starts_with('\x30')) return false;
  const auto first = number_at(bytes, 1, 1);
  const auto width = first > 0x80 && first <= 0x83 ? first - 0x80 : 0;
  const auto size = width > 0 ? number_at(bytes, 2, width) : first;
  return 2 + width + size == bytes.size() && number_at(bytes, 2 + width, 2) == 0x0201 &&
         number_at(bytes, 4 + width, 1) <= 3;
}

bool is_base64_letter(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '+' || letter == '/';
}

// Text that only speaks of keys has the marker, and no key soon after it.
bool has_key_after(std::string_view text, std::string_view marker) {
  for (auto at = text.find(marker); at != text.npos; at = text.find(marker, at + 1)) {
    int run = 0;
    for (const char letter : text.substr(at + marker.size(), 300)) {
      run = is_base64_letter(letter) ? run + 1 : 0;
      if (run == 48) return true;
    }
  }
  return false;
}

bool holds_key(std::string_view bytes) {
  // The signatures of JKS, JCEKS, Hadoop's tokens and PuTTY's keys.
  for (const auto signature : {"\xfe\xed\xfe\xed\0\0\0"sv, "\xce\xce\xce\xce\0\0\0"sv, "HDTS\0"sv,
                               "HDTS\1"sv, "PuTTY-User-Key-File-"sv}) {
    if (bytes.starts_with(signature)) return true;
  }
  for (const auto marker : {"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "PRIVATE KEY ----",
                            "AGE-SECRET-KEY-", "client-key-data:"}) {
    if (has_key_after(bytes, marker)) return true;
  }
  const auto has = [&](std::string_view text) { return bytes.find(text) != bytes.npos; };
  return is_kerberos_file(bytes) || is_der_key(bytes) ||
         (has(R"("authorized_user")") && has(R"("refresh_token")"));
}

}  // namespace

bool has_private_name(const fs::path& path) {
  if (is_folder(path)) return is_private_folder(path);
  auto text = lower(path.native());
  if (text.ends_with("/.dvc/config.local")) return true;  // its `config` is meant to be shared
  for (const auto ending : kCopyEndings) {
    if (text.ends_with(ending)) text.resize(text.size() - ending.size());
  }
  const auto name = base_name(text);
  return !is_template(std::string(name)) &&
         (std::ranges::any_of(kPrivateEndings,
                              [&](const auto& end) { return text.ends_with(end); }) ||
          std::ranges::any_of(kPrivateBeginnings,
                              [&](auto beginning) { return name.starts_with(beginning); }));
}

bool is_private(const fs::path& path) {
  if (has_private_name(path)) return true;
  std::error_code error;
  if (fs::is_symlink(path, error)) {
    const auto end = real_path(path);
    return !end.empty() && (is_private_folder(end.parent_path()) || is_private(end));
  }
  // A job cannot run without its code, whatever that holds.
  if (path.extension() == ".py" || path.extension() == ".so") return false;
  const auto size = fs::file_size(path, error);
  return !error && size <= kLargestKeyFile && holds_key(try_read_file(path).value_or(""));
}

}  // namespace treadle::pack
