import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;

/** The work of plugins/filter, on Jackson's streaming parser. */
final class Orders {
  private static final JsonFactory JSON = new JsonFactory();

  private Orders() {}

  /** Returns the output for a paid order, and null for any other. */
  static byte[] paid(byte[] order) {
    try (JsonParser parser = JSON.createParser(order)) {
      String id = null;
      String status = null;
      String amount = null;
      require(parser.nextToken() == JsonToken.START_OBJECT);
      for (String field = parser.nextFieldName(); field != null; field = parser.nextFieldName()) {
        JsonToken value = parser.nextToken();
        switch (field) {
          case "id" -> id = value.isNumeric() ? parser.getText() : null;
          case "status" -> status = value == JsonToken.VALUE_STRING ? parser.getText() : null;
          case "amount" -> amount = value.isNumeric() ? parser.getText() : null;
          default -> parser.skipChildren();
        }
      }
      require(id != null && status != null && amount != null && parser.nextToken() == null);
      if (!status.equals("paid")) {
        return null;
      }
      return ("{\"id\":" + id + ",\"amount\":" + amount + "}").getBytes(StandardCharsets.UTF_8);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static void require(boolean wellFormed) {
    if (!wellFormed) {
      throw new IllegalArgumentException("not an order");
    }
  }
}
