#include "partition/split.h"

#include <gtest/gtest.h>

namespace treadle::partition {
namespace {

struct Sizes : testing::Test {
  const Extent batch = Extent::symbol(0), time = Extent::symbol(1), own = Extent::symbol(2);
  const Rows rows{Extent::symbol(3), own, batch};
  const Split plain{{{.rows = rows}}};
};

TEST_F(Sizes, DivisionIsExactOrUnknown) {
  EXPECT_EQ(batch * time * 6 / (time * 2), batch * 3);
  EXPECT_EQ((batch + time) * 4 / (batch + time), 4);
  EXPECT_EQ((batch * time + batch) / batch, time + 1);
  EXPECT_FALSE((batch / 2).is_known());
  EXPECT_FALSE((batch / 0).is_known());
  EXPECT_FALSE(Extent::unknown().is(Extent::unknown()));
  EXPECT_FALSE((Extent(1LL << 62) * 4).is_known());
}

TEST_F(Sizes, AReshapeKeepsEachWorkersElements) {
  const auto merged = reshaped({0, plain}, {batch, time, 8}, {batch * time, 8});
  ASSERT_TRUE(merged);
  EXPECT_EQ(merged->split.own(), own * time);
  EXPECT_TRUE(merged->split.is_contiguous());
  EXPECT_EQ(reshaped(*merged, {batch * time, 8}, {1, batch, time * 8}), (Cut{1, plain}));

  const auto scattered = reshaped({1, plain}, {time, batch}, {batch * time});
  ASSERT_TRUE(scattered);
  EXPECT_FALSE(scattered->split.is_contiguous());
  EXPECT_FALSE(reshaped({0, plain}, {batch, time}, {time, batch}));
}

TEST_F(Sizes, OnlyWholeBatchesComeOutOfJoinedOnes) {
  const Split joined{{{.rows = rows}, {.rows = rows, .inner = 2}, {.rows = rows}}};
  const auto piece = piece_of(joined, batch, batch * 4);
  ASSERT_TRUE(piece);
  EXPECT_EQ(piece->own_begin, own);
  EXPECT_EQ(piece->split.own(), own * 3);
  EXPECT_FALSE(piece_of(joined, batch, batch * 2));
  EXPECT_FALSE(piece_of(joined, 1, batch * 4));
}

}  // namespace
}  // namespace treadle::partition
