-- Hashes and checksums.

CREATE OR REPLACE FUNCTION redshift.sha2(value text, bits integer) RETURNS text
LANGUAGE sql STABLE
RETURN encode(CASE bits
    WHEN 224 THEN sha224(convert_to(value, 'UTF8'))
    WHEN 0 THEN sha256(convert_to(value, 'UTF8'))
    WHEN 256 THEN sha256(convert_to(value, 'UTF8'))
    WHEN 384 THEN sha384(convert_to(value, 'UTF8'))
    WHEN 512 THEN sha512(convert_to(value, 'UTF8'))
END, 'hex');

-- PostgreSQL has SHA-1 only in an extension, which may not be installed.
CREATE OR REPLACE FUNCTION redshift.sha1(value text) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    mask constant bigint := 4294967295;
    bytes bytea := convert_to(value, 'UTF8');
    total bigint[] := '{1732584193, 4023233417, 2562383102, 271733878, 3285377520}';
    words bigint[];
    a bigint; b bigint; c bigint; d bigint; e bigint; next bigint;
BEGIN
    bytes := bytes || '\x80'::bytea || decode(repeat('00', (119 - length(bytes) % 64) % 64), 'hex') || int8send(8::bigint * length(bytes));
    FOR block IN 0..length(bytes) - 1 BY 64 LOOP
        a := total[1]; b := total[2]; c := total[3]; d := total[4]; e := total[5];
        FOR step IN 0..79 LOOP
            IF step < 16 THEN
                words[step] := ('x' || encode(substr(bytes, block + 4 * step + 1, 4), 'hex'))::bit(32)::bigint;
            ELSE
                next := words[step - 3] # words[step - 8] # words[step - 14] # words[step - 16];
                words[step] := ((next << 1) | (next >> 31)) & mask;
            END IF;
            next := (((a << 5) | (a >> 27)) + e + words[step] + CASE step / 20
                WHEN 0 THEN ((b & c) | ((~ b) & d)) + 1518500249
                WHEN 1 THEN (b # c # d) + 1859775393
                WHEN 2 THEN ((b & c) | (b & d) | (c & d)) + 2400959708
                ELSE (b # c # d) + 3395469782
            END) & mask;
            e := d; d := c; c := ((b << 30) | (b >> 2)) & mask; b := a; a := next;
        END LOOP;
        total := ARRAY[(total[1] + a) & mask, (total[2] + b) & mask, (total[3] + c) & mask, (total[4] + d) & mask, (total[5] + e) & mask];
    END LOOP;
    RETURN (SELECT string_agg(lpad(to_hex(word), 8, '0'), '' ORDER BY number) FROM unnest(total) WITH ORDINALITY AS all_words (word, number));
END $$;

-- The guide's example shows it to be CRC-32C.
CREATE OR REPLACE FUNCTION redshift.crc32(value text) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    bytes bytea := convert_to(value, 'UTF8');
    crc bigint := 4294967295;
BEGIN
    FOR place IN 0..length(bytes) - 1 LOOP
        crc := crc # get_byte(bytes, place);
        FOR turn IN 1..8 LOOP
            crc := (crc >> 1) # ((crc & 1) * 2197175160);
        END LOOP;
    END LOOP;
    RETURN lpad(to_hex(crc # 4294967295), 8, '0');
END $$;

-- FNV-1a in 64 bits. The prime is 2^40 + 435, and the halves are multiplied apart so that nothing overflows.
CREATE OR REPLACE FUNCTION redshift.fnv_hash(bytes bytea, is_reversed boolean, hash bigint) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    mask constant bigint := 4294967295;
    low bigint;
BEGIN
    FOR place IN 0..length(bytes) - 1 LOOP
        low := (hash & mask) # get_byte(bytes, CASE WHEN is_reversed THEN length(bytes) - 1 - place ELSE place END);
        hash := ((((hash >> 32) & mask) * 435 + (low << 8) + ((low * 435) >> 32)) << 32) | ((low * 435) & mask);
    END LOOP;
    RETURN hash;
END $$;
