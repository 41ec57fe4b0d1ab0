#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// TensorFlow's protocol buffers, read where they lie. Debian's archive of the protobuf library
// cannot be linked into a module for Python.
namespace treadle::partition {

using Integers = std::vector<std::int64_t>;

/// The numbers of the fields that we use. An entry of a map is a `pair`.
namespace field {
// clang-format off
namespace pair { enum { key = 1, value = 2 }; }
namespace shape { enum { axes = 2, has_unknown_rank = 3 }; }
namespace axis { enum { size = 1 }; }
namespace tensor { enum { type = 1, shape = 2, content = 4, int32s = 7, int64s = 10 }; }
namespace value { enum { list = 1, text = 2, integer = 3, real = 4, flag = 5, type = 6, shape = 7,
                         tensor = 8, function = 10 }; }
namespace list { enum { texts = 2, integers = 3, types = 6, shapes = 7, functions = 9 }; }
namespace callee { enum { name = 1 }; }
namespace node { enum { name = 1, op = 2, inputs = 3, device = 4, attributes = 5 }; }
namespace op { enum { name = 1, inputs = 2, outputs = 3, attributes = 4, is_stateful = 17,
                      control_outputs = 20 }; }
namespace argument { enum { name = 1, type = 3, type_attribute = 4, number_attribute = 5,
                            type_list_attribute = 6 }; }
namespace setting { enum { name = 1, default_value = 3 }; }
namespace function { enum { signature = 1, nodes = 3, results = 4, attributes = 5,
                            control_results = 6, argument_attributes = 7 }; }
namespace collection { enum { members = 1 }; }  // a library, a list of ops, an argument's attributes
// clang-format on
}  // namespace field

/// A view of a message's or a text's bytes. An absent field reads as empty, or as zero.
struct Message {
  std::string_view bytes;

  Message at(int tag) const;
  std::vector<Message> all(int tag) const;
  std::string text(int tag) const { return std::string(at(tag).bytes); }
  std::int64_t number(int tag) const;
  Integers packed(int tag) const;
  float real(int tag) const;
  /// In the map `tag`.
  Message find(int tag, std::string_view key) const;
};

/// A message that is being written.
struct Fields {
  std::string bytes;

  Fields& add(int tag, std::string_view text);
  Fields& add(int tag, const Fields& message) { return add(tag, message.bytes); }
  Fields& add_number(int tag, std::int64_t number);
  Fields& add_entry(int tag, std::string_view key, std::string_view value);
};

}  // namespace treadle::partition
