-- One row per item sold, on the shop's own calendar.
SELECT
    o.id AS order_id,
    CAST(CONVERT_TIMEZONE('Asia/Tokyo', o.created_at AT TIME ZONE 'UTC') AS DATE) AS order_date,
    o.customer_id,
    c.region,
    p.category,
    i.quantity,
    i.quantity * i.unit_price AS amount
FROM original.orders AS o
JOIN original.order_items AS i ON i.order_id = o.id
JOIN original.products AS p ON p.id = i.product_id
JOIN original.customers AS c ON c.id = o.customer_id
WHERE o.status <> 'cancelled'
