SELECT
    id AS order_id,
    customer_id,
    status,
    DATEDIFF(hour, created_at AT TIME ZONE 'UTC', updated_at AT TIME ZONE 'UTC') AS hours_to_settle,
    _loaded_at
FROM {{ ref('orders') }}
{% if is_incremental() %}
WHERE _loaded_at > (SELECT MAX(_loaded_at) FROM {{ this }})
{% endif %}
