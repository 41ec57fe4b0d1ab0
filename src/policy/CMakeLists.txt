treadle_library(policy USES treadle_fs treadle_state)
