// treadle env: packs, unpacks, lists and prunes Python environments without a job.
#include "base/error.h"
#include "base/units.h"
#include "cli/job_choice.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "client/kept_job.h"
#include "pack/cache.h"
#include "pack/prune.h"
#include "pack/trees/paths.h"
#include "pack/unpack.h"
#include "pack/upload.h"
#include "store/folder_store.h"

namespace treadle::cli {
namespace {

std::shared_ptr<Store> store_at(const std::string& url) {
  if (url.empty()) throw bad_request("STORE is empty", "name a folder, or an hdfs:// URL");
  return open_store(url);
}

fs::path folder_to_pack(const std::string& given) {
  EnvironmentSpec spec;
  if (given != "auto") {
    if (!pack::is_there(given)) {
      throw bad_request(format("there is no environment at '{}'", given),
                        "name its folder, a conda-pack archive, or `auto` for the active one");
    }
    spec.kind =
        pack::is_folder(given) ? EnvironmentSpec::Kind::prefix : EnvironmentSpec::Kind::archive;
    spec.path = fs::absolute(given);
  }
  auto folder = pack::resolve_environment(spec, show_progress_or_stop);
  if (folder.empty()) {
    throw bad_request("no Python environment is active", "activate one, or name its folder");
  }
  return folder;
}

Subcommand pack_command() {
  struct Flags {
    std::string prefix;
    std::string store;
    bool json = false;
  };
  const auto flags = std::make_shared<Flags>();
  const auto run = [flags] {
    catch_interrupts();
    const auto store = store_at(flags->store);
    const auto folder = folder_to_pack(flags->prefix);
    if (store->is_local() && pack::is_within(fs::weakly_canonical(store->url()).native(),
                                             fs::canonical(folder).native())) {
      throw bad_request(format("the store {} lies in the environment", store->url()),
                        "name a folder outside it");
    }
    const auto sent = pack::pack_environment(folder, *store, "", show_progress_or_stop);
    clear_progress();
    if (const auto notice = sent.left_out.notice(); !notice.empty()) say(notice);
    if (flags->json) {
      print(format(R"({{"id": "{}", "bytes_total": {}, "bytes_written": {}, )"
                   R"("layers_total": {}, "layers_written": {}}})"
                   "\n",
                   sent.id, sent.bytes_total, sent.bytes_written, sent.layers_total,
                   sent.layers_written));
      return 0;
    }
    say(format("wrote {} of {} layers ({} of {})", sent.layers_written, sent.layers_total,
               format_size(sent.bytes_written), format_size(sent.bytes_total)));
    print(sent.id + "\n");
    return 0;
  };
  return {
      "pack",
      "Put an environment in a store, and print its id",
      "treadle env pack .venv hdfs:///user/me/.treadle",
      {{"PREFIX", "Its folder, a conda-pack archive, or `auto` for the active one", &flags->prefix},
       {"STORE", "A folder, or an hdfs:// URL", &flags->store},
       {"--json", "Print the id and the sizes as JSON", &flags->json}},
      run};
}

Subcommand unpack_command() {
  struct Flags {
    std::string store;
    std::string id;
    std::string destination;
    bool cache = false;
  };
  const auto flags = std::make_shared<Flags>();
  const auto run = [flags] {
    catch_interrupts();
    const auto store = store_at(flags->store);
    if (flags->destination.empty()) throw bad_request("DEST is empty", "name a folder");
    const auto folder = fs::absolute(flags->destination);
    if (!flags->cache) {
      pack::unpack_environment(*store, flags->id, folder, show_progress_or_stop);
      clear_progress();
      return 0;
    }
    if (!pack::Cache(pack::normal_name(folder)).prepare()) {
      throw bad_request(format("{} cannot be a cache", folder.native()),
                        "name a folder that you alone can read and write, and may run programs in");
    }
    const auto installed = pack::install(*store, flags->id, {}, folder, show_progress_or_stop);
    clear_progress();
    print(installed.root.native() + "\n");
    return 0;
  };
  return {"unpack",
          "Unpack an environment so that it runs at DEST",
          "treadle env unpack hdfs:///user/me/.treadle 77c447bcebeae32825ffc4c135200b30 /tmp/env",
          {{"STORE", "A folder, or an hdfs:// URL", &flags->store},
           {"ID", "What `treadle env pack` printed", &flags->id},
           {"DEST", "A new or empty folder", &flags->destination},
           {"--cache", "DEST is a cache, as on a node; print the environment's place in it",
            &flags->cache}},
          run};
}

/// A store and caches, or else the client's own cache.
struct Places {
  std::string store;
  Strings caches;

  void visit(const std::function<void(Store&)>& in_store,
             const std::function<void(const std::string& folder)>& in_cache) const {
    for (const auto& folder : caches) {
      if (!pack::is_folder(folder)) throw bad_request(format("there is no cache at '{}'", folder));
    }
    if (store.empty() && caches.empty()) return in_cache(pack::client_cache_folder());
    if (!store.empty()) {
      const auto opened = store_at(store);
      if (!opened->stat("uses")) {
        throw bad_request(format("no environment has been put in {}", opened->url()),
                          "name a store; a node's cache goes after --cache");
      }
      in_store(*opened);
    }
    std::ranges::for_each(caches, in_cache);
  }
};

Subcommand list_environments_command() {
  const auto places = std::make_shared<Places>();
  const auto run = [places] {
    std::vector<Strings> rows = {{"ID", "SIZE", "LAST USED", "PLACE"}};
    const auto add = [&](const std::vector<pack::StoredEnvironment>& all,
                         const std::string& place) {
      for (const auto& [id, used, size] : all) {
        const auto age =
            std::chrono::floor<std::chrono::seconds>(std::max(wall_time() - used, 0ms));
        rows.push_back({id, format_size(size), format_duration(age) + " ago", place});
      }
    };
    places->visit([&](Store& store) { add(pack::list_environments(store), store.url()); },
                  [&](const std::string& folder) { add(pack::Cache(folder).list(), folder); });
    print(table(rows));
    return 0;
  };
  return {
      "ls",
      "List environments, with their unpacked sizes",
      "treadle env ls hdfs:///user/me/.treadle",
      {{"[STORE]", "The store to list; by default, the environments built here", &places->store},
       {"--cache DIR", "List a node's cache", &places->caches}},
      run};
}

Subcommand prune_command() {
  struct Flags : Places {
    std::string age = "30 days";
    bool dry_run = false;
  };
  const auto flags = std::make_shared<Flags>();
  const auto run = [flags] {
    const auto age = duration_of("--older-than", flags->age);
    const auto pruning = flags->dry_run ? pack::Pruning::only_tell : pack::Pruning::remove;
    const auto tell = [&](const pack::Pruned& pruned, const std::string& place) {
      clear_progress();
      const auto count = pruned.environments.size();
      if (flags->dry_run && count > 0) print(join(pruned.environments, "\n") + "\n");
      say(format("{} {} environment{} ({}) from {}", flags->dry_run ? "would remove" : "removed",
                 count, count == 1 ? "" : "s", format_size(pruned.bytes), place));
    };
    if (flags->store.empty() && flags->caches.empty()) hold_kept_environments();
    flags->visit(
        [&](Store& store) {
          catch_interrupts();
          tell(pack::prune_store(store, age, show_progress_or_stop, pruning), store.url());
        },
        [&](const std::string& folder) { tell(pack::Cache(folder).prune(age, pruning), folder); });
    return 0;
  };
  return {
      "prune",
      "Remove old environments that no job needs, not even for a rerun",
      "treadle env prune hdfs:///user/me/.treadle --older-than 7d",
      {{"[STORE]", "The store to prune; by default, the environments built here", &flags->store},
       {"--cache DIR", "Prune a node's cache", &flags->caches},
       {"--older-than TIME", "Keep what was used since then (default: 30d)", &flags->age},
       {"--dry-run", "Only print the ids of those that would go", &flags->dry_run}},
      run};
}

}  // namespace

Subcommand env_command() {
  return {
      .name = "env",
      .summary = "Pack, unpack, list and prune Python environments",
      .example = "treadle env pack auto hdfs:///user/me/.treadle",
      .children = {pack_command(), unpack_command(), list_environments_command(), prune_command()}};
}

}  // namespace treadle::cli
