//! The words that Redshift takes as names only in double quotes.

/// These follow an expression or a table in some statement, so they are never taken for its alias.
const CONTINUATIONS: &str = "and as asc between collate cross desc else end except for from full group having ilike in inner \
    intersect into is isnull join left like limit minus natural not notnull nulls offset on or order outer overlaps pivot \
    right similar then union unpivot using when where with";
/// The guide's list also has ARRAY, INTERVAL, OID and TIMESTAMP, which its own examples use as names.
const OTHERS: &str = "aes128 aes256 all allowoverwrite analyse analyze any authorization az64 backup binary blanksasnull both \
    bytedict bzip2 case cast check column constraint create credentials current_date current_time current_timestamp \
    current_user current_user_id default deferrable deflate defrag delta delta32k disable distinct do emptyasnull enable \
    encode encrypt encryption explicit false foreign freeze globaldict256 globaldict64k grant gzip identity ignore initially \
    leading localtime localtimestamp lun luns lzo lzop mostly16 mostly32 mostly8 new null off offline old only open parallel \
    partition percent permissions placing primary raw readratio recover references rejectlog resort respect restore select \
    session_user snapshot some sysdate system table tag tdes text255 text32k to top trailing true truncatecolumns unique \
    unnest user verbose wallet without";

type Words = std::sync::LazyLock<std::collections::HashSet<&'static str>>;

static ENDS: Words = Words::new(|| CONTINUATIONS.split(' ').collect());
static RESERVED: Words = Words::new(|| CONTINUATIONS.split(' ').chain(OTHERS.split(' ')).collect());

pub fn ends_an_item(word: &str) -> bool {
    ENDS.contains(word)
}

pub fn is_reserved(word: &str) -> bool {
    RESERVED.contains(word)
}
