#include "partition/row_traffic.h"

#include <algorithm>

#include "partition/axes.h"
#include "partition/dense_scatter.h"
#include "partition/rules.h"

namespace treadle::partition {
namespace {

/// A node that adds rows to a variable or to zeros, and how it comes by them.
struct RowUpdate {
  Node* node;
  StaticShape table;
  std::set<Node*> way;  ///< what lies between the sources and the node
  std::set<Port> sources;
};

bool looks_up_variable(const Node& node) {
  const std::function<bool(const Node&)> is_of_variable = [&](const Node& each) {
    return each.op == "ReadVariableOp" ||
           (is_elementwise(each) && is_of_variable(*each.inputs[0].node));
  };
  return node.op == "ResourceGather" ||
         (gathers_rows(node) && is_of_variable(*node.inputs[0].node));
}

void trace_rows(Port rows, const std::set<const Node*>& opened, RowUpdate& update) {
  for (Ports pending = {rows}; !pending.empty();) {
    const Port port = pending.back();
    pending.pop_back();
    Node* node = port.node;
    if (count_of(port.shape()) == 1 || node->op == "Const") continue;
    if (!opened.contains(node) && !is_elementwise(*node) && !looks_up_variable(*node)) {
      update.sources.insert(port);
    } else if (update.way.insert(node).second && !gathers_rows(*node)) {
      const Ports earlier =
          opened.contains(node) ? Ports{node->bodies[1]->results[port.index]} : node->inputs;
      pending.insert(pending.end(), earlier.begin(), earlier.end());
    }
  }
}

/// An all-reduce sends twice a tensor's size, and an all-gather once.
bool are_better_dense(const std::vector<RowUpdate>& updates, Port source) {
  // A gradient's rows are flattened, which hides the sizes beside the batch's if that is unknown.
  const bool is_flattened = count_of(source.shape()) < 0 && source.node->op == "Reshape";
  const auto shape = is_flattened ? source.node->inputs[0].shape() : source.shape();
  Facts rows, table;
  rows.learn(shape ? shape : source.shape());
  table.learn(updates[0].table);
  if (count_of(shape) < 0 && is_better_dense(table, Facts{.shape = Extents{}})) return true;
  return 2 * static_cast<double>(updates.size()) * table.size() <= rows.size();
}

void leave_undivided(Node& node) {
  node.is_undivided = true;
  for (const Function* body : node.bodies) {
    for (Node* inner : body->nodes) leave_undivided(*inner);
  }
}

/// A tensor is gathered where it is made, so the body makes its own of each that it uses.
void keep_exchanges_within(Builder& build) {
  std::map<Port, Port> own;
  const auto localize = [&](Port& port) {
    if (port.node->owner == build.function || port.node->op == "Const" ||
        name_of(port.type()).empty())
      return;
    Port& copy = own[port];
    if (!copy) copy = build("Cast", {port}, {{"DstT", port.type()}});
    copy.node->shapes = {port.shape()};
    port = copy;
  };
  for (Node* node : std::exchange(build.function->nodes, {})) {
    std::ranges::for_each(node->inputs, localize);
    build.function->nodes.push_back(node);
  }
  std::ranges::for_each(build.function->results, localize);
}

/// Where a branch chooses both the ids and the rows, its bodies add them up instead. So rows are
/// gathered only if the first body is taken, and has need of them.
void add_up_in_branch(Graph& graph, const Function& step, const RowUpdate& update) {
  Node &scatter = *update.node, &branch = *scatter.inputs[1].node;
  const auto uses_branch = [&](const Ports& ports) {
    return std::ranges::count(ports, &branch, &Port::node) > 0;
  };
  bool has_other_user = uses_branch(step.results);
  for_each_node(step, [&](const Node& node) {
    has_other_user |= &node != &scatter && uses_branch(node.inputs);
    for (const Function* body : node.bodies) has_other_user |= uses_branch(body->results);
  });
  if (has_other_user) return;
  for (Function* body : branch.bodies) {
    Builder build(graph, body, &scatter);
    if (body == branch.bodies[0]) keep_exchanges_within(build);
    const Port rows = body->results[scatter.inputs[2].index],
               ids = body->results[scatter.inputs[1].index];
    body->results = {add_up_rows(build, rows, ids, *update.table, are_looked_up(ids))};
  }
  branch.types = {scatter.inputs[2].type()};
  branch.shapes = {update.table};
  scatter.op = dense_op_for(scatter);
  scatter.inputs = {scatter.inputs[0], {&branch, 0}};
  scatter.attributes = {{"dtype", branch.types[0]}};
}

}  // namespace

void choose_row_traffic(Graph& graph, Function& step, const std::set<const Node*>& opened,
                        const ShapeOfVariable& shape_of_variable) {
  std::map<Port, std::vector<RowUpdate>> by_source;
  for (Node* node : step.nodes) {
    const bool scatters = scatters_rows(*node);
    if (!scatters && node->op != "UnsortedSegmentSum") continue;
    RowUpdate update{node, scatters ? shape_of_variable(node->inputs[0]) : Port{node, 0}.shape()};
    trace_rows(node->inputs[scatters ? 2 : 0], opened, update);
    if (count_of(update.table) > 0 && update.sources.size() == 1)
      by_source[*update.sources.begin()].push_back(update);
  }
  for (const auto& [source, updates] : by_source) {
    if (updates.size() < 2) continue;
    const bool are_dense = are_better_dense(updates, source);
    for (const RowUpdate& update : updates) {
      const Ports& inputs = update.node->inputs;
      if (!are_dense) {
        leave_undivided(*update.node);
        for (Node* node : update.way) leave_undivided(*node);
      } else if (scatters_rows(*update.node) && opened.contains(inputs[1].node) &&
                 inputs[2].node == inputs[1].node) {
        add_up_in_branch(graph, step, update);
      }
    }
  }
}

}  // namespace treadle::partition
