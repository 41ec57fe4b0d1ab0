#include "partition/compiling.h"

#include <algorithm>

#include "partition/closing.h"

namespace treadle::partition {
namespace {

/// Nodes for one XLA program, or one node that is not compiled.
struct Stage {
  std::vector<Node*> nodes;
  bool is_compiled = false;
};

struct Staging {
  std::vector<Stage> stages;
  std::map<const Node*, int> programs;  ///< the number of each compiled node's, from 1

  int program_of(const Node* node) const { return programs.contains(node) ? programs.at(node) : 0; }
};

/// A node that is not compiled ends the open program only if it needs that.
Staging stages_of(const Function& function) {
  Staging staging;
  Stage open{.is_compiled = true};
  int number = 1;
  for (Node* node : function.nodes) {
    if (node->is_compiled && !node->exchanges && node->op != "Const") {
      open.nodes.push_back(node);
      staging.programs[node] = number;
      continue;
    }
    const auto is_open = [&](const Node* earlier) { return staging.program_of(earlier) == number; };
    if (std::ranges::any_of(node->inputs, is_open, &Port::node) ||
        std::ranges::any_of(node->after, is_open)) {
      staging.stages.push_back(std::exchange(open, {.is_compiled = true}));
      ++number;
    }
    staging.stages.push_back({{node}});
  }
  if (!open.nodes.empty()) staging.stages.push_back(open);
  return staging;
}

/// A container cannot enter or leave an XLA program. Returns whether a node has been taken out.
bool keep_containers_out(const Function& function, const Staging& staging) {
  bool has_changed = false;
  const auto check = [&](Port port, Node* user) {
    if (port.type() != Type::variant || staging.program_of(port.node) == staging.program_of(user))
      return;
    has_changed = true;
    port.node->is_compiled = false;
    if (user != nullptr) user->is_compiled = false;
  };
  for (Node* node : function.nodes) {
    for (const Port input : node->inputs) check(input, node);
  }
  for (const Port result : function.results) check(result, nullptr);
  return has_changed;
}

}  // namespace

void outline_compiled_runs(Graph& graph, Function& function) {
  Staging staging = stages_of(function);
  while (keep_containers_out(function, staging)) staging = stages_of(function);

  const Node origin{.name = "compiled"};
  std::map<const Function*, Node*> calls;
  std::map<Port, Port> exported;
  const auto from_outside = [&](Port& port, const Function* user) {
    Function* program = port.node->owner;
    if (program == user || !calls.contains(program)) return;
    Node* call = calls.at(program);
    if (exported.try_emplace(port, Port{call, static_cast<int>(call->types.size())}).second) {
      program->results.push_back(port);
      call->types.push_back(port.type());
    }
    port = exported.at(port);
  };
  function.nodes.clear();
  for (const auto& [nodes, is_compiled] : staging.stages) {
    Function* owner = is_compiled ? move_to_function(graph, nodes) : &function;
    Node call{.op = "StatefulPartitionedCall", .bodies = {owner}};
    for (Node* node : nodes) {
      for (Port& input : node->inputs) from_outside(input, owner);
      for (Node*& earlier : node->after) {
        if (earlier->owner == owner) continue;
        if (calls.contains(earlier->owner)) earlier = calls.at(earlier->owner);
        if (std::ranges::count(call.after, earlier) == 0) call.after.push_back(earlier);
      }
      call.reads.insert(node->reads.begin(), node->reads.end());
      call.writes.insert(node->writes.begin(), node->writes.end());
    }
    if (is_compiled) {
      owner->is_compiled = true;
      call.inputs = capture(graph, {owner});
      calls[owner] = Builder(graph, &function, &origin).add_as_it_is(std::move(call));
    } else {
      for (Function* body : function.nodes.emplace_back(nodes[0])->bodies)
        outline_compiled_runs(graph, *body);
    }
  }
  for (Port& result : function.results) from_outside(result, &function);
}

}  // namespace treadle::partition
