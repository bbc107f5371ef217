-- Takes the SQL mode, and the name of this server's statement timeout.
SET NAMES utf8mb4,
    time_zone = '+00:00',
    sql_mode = $1,
    $2 = 0,
    autocommit = 1,
    sql_auto_is_null = 0,
    sql_big_selects = 1,
    sql_select_limit = 18446744073709551615,
    -- The reader stops taking rows while uploads catch up.
    net_write_timeout = 900,
    -- A sort must see the whole of any key that reads are cut on.
    max_sort_length = 12288
